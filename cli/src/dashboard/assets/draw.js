// Elements, numbers and charts. Text only ever enters the page as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child != null));
  return node;
}

export const span = (className, ...children) => element("span", { className }, ...children);

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
export const NOTHING = "–";
export const count = (number) => whole.format(number);
export const rate = (number) => (number == null ? NOTHING : short.format(Math.round(number * 10) / 10));

export function time(seconds) {
  if (seconds == null) return NOTHING;
  return seconds < 1 ? `${rate(seconds * 1000)} ms` : `${rate(seconds)} s`;
}

export function bytes(perSecond) {
  if (perSecond == null) return NOTHING;
  const power = Math.min(3, Math.floor(Math.log10(Math.max(perSecond, 1)) / 3));
  return `${rate(perSecond / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}/s`;
}

export function age(timestamp) {
  const seconds = Math.max(0, (Date.now() - Date.parse(timestamp)) / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)}${unit}`;
}

/** "AwaitingAgent" as "Awaiting agent". */
export const words = (reason) =>
  reason.replace(/(?<=.)[A-Z](?=[a-z])/g, (letter) => ` ${letter.toLowerCase()}`);

/** Worst first. */
export const HEALTHS = { down: "Down", attention: "Needs attention", healthy: "Healthy", inactive: "Inactive" };

export function health(spoke) {
  if (spoke.connected) return spoke.problem || spoke.compliance === "Lagging" ? "attention" : "healthy";
  return spoke.registered && spoke.state !== "Suspended" ? "down" : "inactive";
}

export const MEASURES = {
  requests: { title: "Requests/s", of: (rates) => rates?.requestsPerSecond, show: rate },
  errors: { title: "Errors/s", of: (rates) => rates?.errorsPerSecond, show: rate },
  latency: { title: "Latency", of: (rates) => rates?.latencySeconds, show: time },
  throughput: {
    title: "Throughput",
    of: (rates) => rates && rates.bytesFromSpokePerSecond + rates.bytesToSpokePerSecond,
    show: bytes,
  },
};

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export function sparkline(values) {
  const chart = shape("svg", { class: "spark", viewBox: "0 0 100 20", preserveAspectRatio: "none", "aria-hidden": true });
  if (values.length < 2) return chart;
  const peak = Math.max(...values, Number.MIN_VALUE);
  const points = values.map((value, index) => `${(index / (values.length - 1)) * 100},${19 - (value / peak) * 17}`);
  chart.append(shape("polygon", { points: `0,20 ${points.join(" ")} 100,20` }), shape("polyline", { points: points.join(" ") }));
  return chart;
}

/** One tile for each measure: its newest value over its history. */
export const tiles = (history, className) =>
  Object.entries(MEASURES).map(([name, { title, of, show }]) =>
    element(
      "article",
      { className: `tile ${name} ${className}` },
      element("h2", {}, title),
      span("figure", show(of(history.at(-1)))),
      sparkline(history.map((rates) => of(rates) ?? 0)),
    ),
  );

/** The largest cells that fit them all: wide enough for names if possible, else square. */
function cellsFor(total, width, height) {
  const fit = ([across, down]) => Math.floor(width / across) * Math.floor(height / down) >= total;
  const named = [[164, height / 2], [124, height / 3]];
  const squares = Array.from({ length: 27 }, (_, index) => [28 - index, 28 - index]);
  return [...named, ...squares].find(fit) ?? squares.at(-1);
}

/** Draws one cell for each spoke, and returns a function that finds the spoke under the pointer. */
export function fleetMap(canvas, spokes) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = cellsFor(spokes.length, width, height);
  const [columns, gap, named] = [Math.floor(width / across), Math.ceil(down / 7), across > down];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const [context, style] = [canvas.getContext("2d"), getComputedStyle(canvas)];
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: `550 12px ${style.fontFamily}`, textBaseline: "middle" });
  const colours = Object.fromEntries(Object.keys(HEALTHS).map((kind) => [kind, style.getPropertyValue(`--${kind}`)]));
  spokes.forEach(({ name, health }, index) => {
    const [x, y] = [(index % columns) * across, Math.floor(index / columns) * down];
    context.save();
    context.beginPath();
    context.roundRect(x, y, across - gap, down - gap, down / 6);
    Object.assign(context, { fillStyle: colours[health], globalAlpha: named ? 0.2 : 1 });
    context.fill();
    if (named) {
      context.clip();
      context.globalAlpha = 1;
      context.fillRect(x, y, 4, down);
      context.fillStyle = style.color;
      context.fillText(name, x + 14, y + (down - gap) / 2);
    }
    context.restore();
  });
  return ({ offsetX, offsetY }) =>
    offsetX < columns * across ? spokes[Math.floor(offsetY / down) * columns + Math.floor(offsetX / across)] : undefined;
}
