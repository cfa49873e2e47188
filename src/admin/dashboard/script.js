"use strict";

// Everything from the proxy goes into the page as text, never as markup: clients choose model names.
const POINTS = 120;
const KEYS_SHOWN = 100;
const CHARTS = [
  [["calls", "calls/s"], ["refusals", "refusals/s"]],
  [["queued", "waiting"]],
  [["wait", "s mean wait"]],
  [["in_flight", "in flight"], ["window", "window"]],
];

const $ = (selector, within = document) => within.querySelector(selector);
const copyOf = (id) => $(`#${id}`).content.firstElementChild.cloneNode(true);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const figure = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
const address = (path) => new URL(path, location.origin + location.pathname);

function span(seconds) {
  const [unit, length] = [["d", 86400], ["h", 3600], ["min", 60], ["s", 0]].find(([, least]) => seconds >= 2 * least);
  return `${figure(seconds / (length || 1))} ${unit}`;
}

function say(element, text) {
  element.hidden = !text;
  element.textContent = text;
}

async function act(path) {
  const text = await fetch(address(path), { method: "POST" }).then((answer) => answer.text(), () => "The proxy does not answer.");
  say($("#notice"), text.trim());
  clearTimeout(act.fade);
  act.fade = setTimeout(() => say($("#notice"), ""), 5000);
  await refresh();
}

// Keeps one element for each name, so that a button under the pointer is not replaced.
function reconcile(parent, items, make, update) {
  const known = new Map([...parent.children].map((element) => [element.dataset.name, element]));
  items.forEach((item, index) => {
    const element = known.get(item.name) ?? make(item);
    known.delete(item.name);
    element.dataset.name = item.name;
    if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
    update(element, item);
  });
  for (const element of known.values()) {
    element.charts?.forEach((chart) => chart.destroy());
    element.remove();
  }
}

function makeChart(parent, series) {
  const element = parent.appendChild(copyOf("chart"));
  $("canvas", element).ariaLabel = series.map(([, label]) => label).join(" and ");
  const datasets = series.map(([field, label], index) => {
    const caption = $("figcaption", element).appendChild(document.createElement("span"));
    caption.append(document.createElement("b"), ` ${label}`);
    return { field, label, caption, data: [], borderWidth: 2, pointRadius: 0, borderColor: () => colour(index ? "second" : "first") };
  });
  const ticks = { maxTicksLimit: 4, color: () => colour("faint") };
  return new Chart($("canvas", element), {
    type: "line",
    data: { datasets },
    options: {
      animation: false, maintainAspectRatio: false, parsing: false, events: [],
      plugins: { legend: { display: false } },
      scales: {
        x: { type: "linear", grid: { display: false }, ticks: { ...ticks, callback: (value) => (value ? `${value} s` : "now") }, max: 0 },
        y: { min: 0, suggestedMax: 1, ticks, grid: { color: () => colour("line") } },
      },
    },
  });
}

function showLimits(list, limits) {
  list.replaceChildren(...limits.map((limit) => {
    const item = copyOf("limit");
    const counted = limit.remaining !== null;
    Object.assign($("progress", item), { max: limit.size, value: limit.remaining ?? 0, hidden: !counted });
    $("b", item).textContent = counted ? `${figure(limit.remaining)} / ${figure(limit.size)}` : figure(limit.size);
    const reset = limit.full_in_seconds === null ? "" : `full in ${span(limit.full_in_seconds)}`;
    $("small", item).textContent = [limit.limit, limit.only, reset].filter(Boolean).join(" · ");
    return item;
  }));
}

function showKey(row, key, path) {
  $(".name", row).textContent = key.name;
  $(".account", row).textContent = key.account;
  Object.assign($(".state", row), { textContent: key.state, className: `state ${key.state}` });
  $(".why", row).textContent = key.why + (key.back_in_seconds === null ? "" : `; tried again in ${span(key.back_in_seconds)}`);
  showLimits($(".limits", row), key.limits);
  $(".served", row).textContent = figure(key.attempts.ok);
  $(".refused", row).textContent = figure(key.attempts.throttled + key.attempts.quota_exhausted + key.attempts.key_invalid);
  const enables = key.state === "disabled" || key.state === "invalid";
  $("button", row).textContent = enables ? "Enable" : "Disable";
  $("button", row).onclick = () => act(`${path}/keys/${encodeURIComponent(key.name)}/${enables ? "enable" : "disable"}`);
}

function record(section, upstream, now) {
  const last = section.last;
  if (last && now > last.now && now - last.now < 0.5) return;
  section.last = { ...upstream, now };
  if (!last || now <= last.now) return;
  const calls = upstream.calls_total - last.calls_total;
  section.history = [...section.history.slice(1 - POINTS), {
    ...upstream,
    keys: null,
    now,
    calls: calls / (now - last.now),
    refusals: Math.max(0, upstream.refusals_total - last.refusals_total) / (now - last.now),
    wait: calls ? (upstream.wait_seconds_total - last.wait_seconds_total) / calls : 0,
  }].filter((point) => point.now <= now);
}

function showUpstream(section, upstream, now) {
  const path = `upstreams/${encodeURIComponent(upstream.name)}`;
  $(".name", section).textContent = upstream.name;
  $(".url", section).textContent = upstream.base_url;
  $(".summary", section).textContent = upstream.summary;
  $(".summary", section).classList.toggle("held", upstream.paused || upstream.queued > 0 || upstream.keys.some((key) => key.state !== "active"));
  $(".pause", section).textContent = upstream.paused ? "Resume" : "Pause";
  $(".pause", section).onclick = () => act(`${path}/${upstream.paused ? "resume" : "pause"}`);

  record(section, upstream, now);
  section.charts ??= CHARTS.map((series) => makeChart($(".charts", section), series));
  for (const chart of section.charts) {
    for (const dataset of chart.data.datasets) {
      dataset.data = section.history.map((point) => ({ x: point.now - now, y: point[dataset.field] }));
      $("b", dataset.caption).textContent = figure(upstream[dataset.field] ?? dataset.data.at(-1)?.y ?? 0);
    }
    chart.options.scales.x.min = -Math.max(30, 30 * Math.ceil(section.history.length / 30));
    chart.update();
  }

  showLimits($(".shared", section), upstream.limits);
  const troubleFirst = (a, b) => (a.state === "active") - (b.state === "active");
  const keys = upstream.keys.length > KEYS_SHOWN ? [...upstream.keys].sort(troubleFirst).slice(0, KEYS_SHOWN) : upstream.keys;
  reconcile($("tbody", section), keys, () => copyOf("key"), (row, key) => showKey(row, key, path));
  say($(".more", section), keys === upstream.keys ? "" : `${figure(upstream.keys.length - keys.length)} more keys are in /status.`);
}

async function refresh() {
  const status = await fetch(address("status")).then((answer) => answer.json()).catch(() => null);
  say($("#warnings"), status ? status.warnings.join("\n") : "The proxy does not answer. These figures are old.");
  if (!status) return;
  $("#version").textContent = status.version;
  reconcile($("main"), status.upstreams, () => Object.assign(copyOf("upstream"), { history: [] }),
    (section, upstream) => showUpstream(section, upstream, status.uptime_seconds));
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, 1000);
}

$("#reload").onclick = () => act("reload");
keepFresh();
