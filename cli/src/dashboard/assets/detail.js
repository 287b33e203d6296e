// One spoke, in the side panel.

import { NOTHING, age, element, health, span, tiles, time, words } from "./draw.js";

const section = (title, ...content) => element("section", {}, element("h2", {}, title), ...content);

const facts = (pairs) =>
  element("dl", {}, ...Object.entries(pairs).map(([name, value]) => [element("dt", {}, name), element("dd", {}, value || NOTHING)]));

const chips = (texts) => (texts.length ? element("p", { className: "chips" }, texts.map((text) => span("", text))) : span("quiet", "None"));

function condition({ type, status, message, lastTransitionTime }) {
  const kind = { True: "healthy", False: "attention" }[status] ?? "inactive";
  const heading = element("div", { className: "heading" }, span(`state ${kind}`, words(type)), span("quiet", age(lastTransitionTime)));
  return element("div", { className: "condition" }, heading, element("p", { className: "quiet" }, message));
}

export function detail({ summary, compliance, exposedServices, status, history }, onClose) {
  const { tls, conditions = [], refusedServices = [] } = status ?? {};
  const now = history?.at(-1);
  const services = exposedServices.map(({ namespace, service, port }) => `${namespace}/${service}${port ? `:${port}` : ""}`);
  return [
    element(
      "div",
      { className: "heading" },
      element("h3", {}, summary.name),
      span(`state ${health({ ...summary, compliance: compliance?.state })}`, words(summary.state)),
      element("button", { onclick: onClose, ariaLabel: "Close" }, "×"),
    ),
    element("div", { className: "tiles" }, tiles(history ?? [], "")),
    section("Conditions", conditions.map(condition)),
    section(
      "Tunnel",
      facts({
        "Round trip": time(now?.roundTripSeconds),
        "Open streams": now && `${now.openStreams}`,
        Agent: summary.agentVersion,
        Kubernetes: summary.kubernetesVersion,
      }),
    ),
    section(
      "TLS",
      facts({
        Profile: tls && `${summary.tlsProfile}, from ${tls.source}`,
        Compliance: compliance && [words(compliance.state), compliance.reason].filter(Boolean).join(": "),
        Version: tls?.negotiated?.version,
        Suite: tls?.negotiated?.cipherSuite,
        Group: tls?.negotiated?.group,
      }),
    ),
    section("Exposed Services", chips(services.concat(refusedServices.map((name) => `${name} (refused by the agent)`)))),
    section("Labels", chips(Object.entries(summary.labels).map(([key, value]) => `${key}=${value}`))),
  ];
}
