import { detail } from "./detail.js";
import { byId, count, element, fleetMap, health, span, tiles, words } from "./draw.js";
import { SpokeList } from "./list.js";

const REFRESH_MS = 2000;
const COMPLIANCE = { Compliant: "healthy", Lagging: "attention", Offline: "down" };

// The secret leaves the address bar, so that a shared screen does not show it.
function takeSecret() {
  if (location.hash) sessionStorage.secret = location.hash.slice(1);
  history.replaceState(null, "", "/");
}

async function get(path) {
  const response = await fetch(path, { headers: { Authorization: `Bearer ${sessionStorage.secret}` } }).catch(() => {
    throw new Error("spokewire dashboard has stopped. Run it again, and open the address that it prints.");
  });
  if (response.status === 401) throw new Error("Open the whole address that spokewire dashboard printed, with the part after #.");
  return response.ok ? response.json() : null;
}

const list = new SpokeList(select);
let spokeAt = () => undefined;

function select(name) {
  list.selected = name;
  list.draw();
  return showDetail();
}

async function showDetail() {
  const name = list.selected;
  const spoke = name && (await get(`api/spokes/${encodeURIComponent(name)}`));
  if (name !== list.selected) return;
  byId("detail").hidden = !spoke;
  if (spoke && !isSelecting()) byId("detail").replaceChildren(...detail(spoke, () => select(null)));
}

/** Someone is copying text from the panel, which a refresh would take from them. */
function isSelecting() {
  const selection = getSelection();
  return !selection.isCollapsed && byId("detail").contains(selection.anchorNode);
}

function showRotation(profile, spokes) {
  const groups = Object.groupBy(spokes, (spoke) => spoke.compliance);
  const parts = Object.entries(COMPLIANCE).map(([name, kind]) => ({ name, kind, size: groups[name]?.length ?? 0 }));
  const [compliant, joined] = [parts[0].size, parts.reduce((sum, part) => sum + part.size, 0)];
  const bar = Object.assign(byId("rotation"), { ariaValueNow: compliant, ariaValueMax: joined });
  if (!bar.children.length) bar.append(...parts.map((part) => span(part.kind)));
  parts.forEach((part, index) => (bar.children[index].style.flexGrow = part.size));
  byId("profile").textContent = profile ?? "None yet";
  byId("compliant").textContent = `${count(compliant)} of ${count(joined)} joined spokes enforce it`;
  byId("legend").replaceChildren(...parts.map((part) => span(`state ${part.kind}`, `${count(part.size)} ${words(part.name).toLowerCase()}`)));
}

function showNotices(failures, problems) {
  const notice = (kind) => (text) => element("p", { className: `notice ${kind}`, title: text }, text);
  byId("notices").replaceChildren(...failures.map(notice("down")), ...problems.map(notice("attention")));
  const [kind, text] = failures.length ? ["down", "Stale"] : ["healthy", "Live"];
  Object.assign(byId("live"), { className: `state ${kind}`, textContent: text });
}

function show({ hub, failures, replicas, history, spokes }) {
  for (const spoke of spokes) spoke.health = health(spoke);
  list.show(spokes);
  byId("gateway").textContent = `${hub.gateway ?? "No gateway yet"} · ${replicas} ${replicas === 1 ? "replica" : "replicas"}`;
  byId("connected").textContent = `${count(spokes.filter((spoke) => spoke.connected).length)} of ${count(spokes.length)} connected`;
  byId("tiles").replaceChildren(...tiles(history, "card"));
  showNotices(failures, hub.problems);
  showRotation(hub.tlsProfile, spokes);
  spokeAt = fleetMap(byId("map"), spokes);
}

async function refresh() {
  try {
    if (!document.hidden) {
      show(await get("api/fleet"));
      await showDetail();
    }
  } catch (error) {
    showNotices([error.message], []);
  }
  setTimeout(refresh, document.hidden ? REFRESH_MS / 4 : REFRESH_MS);
}

byId("map").onmousemove = (event) => {
  const spoke = spokeAt(event);
  byId("map").title = spoke ? `${spoke.name}: ${words(spoke.state)}` : "";
};
byId("map").onclick = (event) => select(spokeAt(event)?.name ?? null);
addEventListener("hashchange", takeSecret);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") select(null);
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
});
takeSecret();
refresh();
