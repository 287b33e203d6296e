//! Drives headless Chromium over the DevTools protocol.

use std::{env, process::Stdio};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use spokewire_tests::*;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout},
};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --remote-debugging-pipe \
                     --window-size=1440,900";

pub struct Browser {
    commands: ChildStdin,
    replies: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    /// Uncaught exceptions, and whatever the browser itself refused or could not load.
    pub errors: Vec<Value>,
    _child: Child,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        let program = env::var("CHROMIUM").unwrap_or_else(|_| "chromium".to_owned());
        // It takes commands on descriptor 3 and answers on 4.
        let mut run = Run::new("sh", "-c").arg(r#"exec "$0" "$@" 3<&0 4>&1 >/dev/null"#).arg(program);
        let as_root = rustix::process::geteuid().is_root().then_some("--no-sandbox");
        for flag in FLAGS.split_whitespace().chain(as_root) {
            run = run.arg(flag);
        }
        let profile = scratch_folder();
        let mut run = run.arg(format!("--user-data-dir={}", profile.display())).arg("about:blank");
        let mut child = run.start(Stdio::null());
        let (commands, replies) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let mut browser =
            Self { commands, replies, session: Value::Null, calls: 0, errors: Vec::new(), _child: child };

        let target = browser.call("Target.createTarget", json!({"url": "about:blank"})).await;
        let target = target.context("install Chromium, or name it in CHROMIUM").must();
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = browser.call("Target.attachToTarget", attach).await.must()["sessionId"].take();
        for method in ["Runtime.enable", "Log.enable"] {
            browser.call(method, json!({})).await.must();
        }
        browser.call("Page.navigate", json!({"url": url})).await.must();
        browser
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let mut command = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            command["sessionId"] = self.session.clone();
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).await?;
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).await?;
            let mut message: Value =
                serde_json::from_slice(bytes.strip_suffix(&[0]).context("it has exited")?)?;
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{message}");
                return Ok(message["result"].take());
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["level"] == "error"
            {
                self.errors.push(message);
            }
        }
    }

    pub async fn evaluate(&mut self, expression: &str) -> Result<Value> {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut outcome = self.call("Runtime.evaluate", params).await?;
        ensure!(outcome["exceptionDetails"].is_null(), "{outcome}");
        Ok(outcome["result"]["value"].take())
    }

    /// Waits until the first element that matches shows `text`.
    pub async fn shows(&mut self, selector: &str, text: &str) {
        eventually(&format!("{selector} shows {text:?}"), async || {
            let shown =
                self.evaluate(&format!("document.querySelector({}).textContent", json!(selector))).await?;
            ensure!(
                shown.as_str().is_some_and(|shown| shown.contains(text)),
                "{shown}; errors: {:?}",
                self.errors
            );
            Ok(())
        })
        .await;
    }

    /// With the mouse, in the middle of the first element that matches.
    pub async fn click(&mut self, selector: &str) {
        let find = format!("document.querySelector({}).getBoundingClientRect().toJSON()", json!(selector));
        let area = self.evaluate(&find).await.must();
        let middle = |from: &str, to: &str| area[from].as_f64().unwrap().midpoint(area[to].as_f64().unwrap());
        for kind in ["mousePressed", "mouseReleased"] {
            let (x, y) = (middle("left", "right"), middle("top", "bottom"));
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event).await.must();
        }
    }

    pub async fn search(&mut self, text: &str) {
        self.evaluate("search.focus(); search.select(); document.execCommand('delete')").await.must();
        self.call("Input.insertText", json!({"text": text})).await.must();
    }

    /// Saves `NAME.png` in the folder that `SPOKEWIRE_SCREENSHOTS` names, if it is set.
    pub async fn screenshot(&mut self, name: &str) {
        let Ok(folder) = env::var("SPOKEWIRE_SCREENSHOTS") else { return };
        let image = self.call("Page.captureScreenshot", json!({})).await.must();
        let image = BASE64_STANDARD.decode(image["data"].as_str().unwrap()).must();
        std::fs::write(format!("{folder}/{name}.png"), image).must();
    }
}
