// Line and dot charts in SVG. The pointer or the arrow keys read off values.

const CHART = { width: 440, height: 210, left: 54, right: 24, top: 8, bottom: 36 };
const MOST_IN_LEGEND = 12;
const colour = (index) => `var(--c${index % 8})`;

/** Maps values to pixels from `start` to `end`, and has round `ticks`. */
function axis(values, start, end, { isLog, fromZero, names, isWhole }) {
  if (names) return { at: (index) => start + ((index + 0.5) / names.length) * (end - start), ticks: [...names.keys()] };
  const scaled = isLog ? Math.log10 : (value) => value;
  let [low, high] = values.map(scaled).reduce(([a, b], value) => [Math.min(a, value), Math.max(b, value)], fromZero ? [0, 0] : [Infinity, -Infinity]);
  if (low === high) [low, high] = [fromZero ? 0 : low - (Math.abs(low) || 1) / 10, high + (Math.abs(high) || 1) / 10];
  const rough = (high - low) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(unit * [1, 2, 5, 10].find((times) => times * unit >= rough), isLog || isWhole ? 1 : 0);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
  return {
    at: (value) => start + ((scaled(value) / step - first) / (last - first)) * (end - start),
    ticks: isLog ? ticks.map((power) => 10 ** power) : ticks,
  };
}

/** A series has a `name`, `points` and a `color`, and may be `dashed` or only `dots`. An axis may have a `title` and a `format`. */
function chart(title, all, { x = {}, y = {}, width = CHART.width } = {}) {
  const isDrawn = (point) => Number.isFinite(point[1]) && (!y.isLog || point[1] > 0);
  const series = all.map((one) => ({ ...one, points: one.points.filter(isDrawn) })).filter((one) => one.points.length);
  if (!series.length) return card(title, h("p.dim", {}, "There is nothing to draw."));
  const { height, left, right, top, bottom } = CHART;
  const points = series.flatMap((one) => one.points);
  const across = axis(points.map((point) => point[0]), left, width - right, x);
  const up = axis(points.map((point) => point[1]), height - bottom, top, y);
  const [showX, showY] = [x.names ? (index) => x.names[index] : (x.format ?? number), y.format ?? number];
  const place = ([a, b]) => [across.at(a).toFixed(1), up.at(b).toFixed(1)];
  const dot = (point, r) => h("circle", { cx: place(point)[0], cy: place(point)[1], r });
  const drawn = ({ points, color, dashed, dots }) =>
    h("g", { color }, !dots && h(dashed ? "path.dashed" : "path", { d: `M${points.map(place).join("L")}` }), (dots || points.length < (dashed ? 2 : 25)) && points.map((point) => dot(point, dots ? 3.5 : 2.3)));

  const [cursor, legend] = [h("g"), h("div.legend")];
  const stops = [...new Set(points.map((point) => point[0]))].sort((a, b) => a - b);
  const nearest = (items, pixel, key) => items.reduce((best, item) => (Math.abs(across.at(key(item)) - pixel) <= Math.abs(across.at(key(best)) - pixel) ? item : best));
  let chosen = null;
  function choose(stop) {
    chosen = stop;
    const pixel = across.at(stop ?? stops.at(-1));
    const read = series.slice(0, MOST_IN_LEGEND).map((one) => [one, nearest(one.points, pixel, (point) => point[0])]);
    const marks = stop !== null && [h("line.cursor", { x1: pixel, x2: pixel, y1: top, y2: height - bottom }), read.map(([{ color }, point]) => h("g", { color }, dot(point, 4)))];
    cursor.replaceChildren(...present([marks]));
    const entry = ([{ name, color, dots }, point]) => h("span", {}, h("i", { color }), (stop !== null && point[2]) || name, (stop !== null || !dots) && h("b", {}, showY(point[1])));
    const more = series.length > MOST_IN_LEGEND && h("span", {}, `and ${series.length - MOST_IN_LEGEND} more`);
    legend.replaceChildren(...present([read.map(entry), more, stop !== null && h("span", {}, `at ${showX(stop)}`)]));
  }
  function keydown(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) choose(stops[chosen === null ? stops.length - 1 : stops.indexOf(chosen) + move] ?? chosen);
  }
  const pointermove = (event) => choose(nearest(stops, ((event.clientX - picture.getBoundingClientRect().x) / picture.clientWidth) * width, (stop) => stop));
  const picture = h(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title, tabindex: 0, "data-key": title, keydown, pointermove, pointerleave: () => choose(null), blur: () => choose(null) },
    up.ticks.map((tick) => [h("line", { x1: left, x2: width - right, y1: up.at(tick), y2: up.at(tick) }), h("text", { x: left - 8, y: up.at(tick) + 4, "text-anchor": "end" }, showY(tick))]),
    across.ticks.map((tick) => h("text", { x: across.at(tick), y: height - bottom + 16, "text-anchor": "middle" }, showX(tick).slice(0, 16))),
    h("text", { x: (left + width - right) / 2, y: height - 5, "text-anchor": "middle" }, x.title),
    series.map(drawn),
    cursor,
  );
  choose(null);
  return h("section.card.chart", {}, h("h2", {}, title), picture, legend);
}

/** The scalars of some jobs' event files: a chart for each tag. */
function scalarsView(ids) {
  const [charts, useNewest] = [h("div.charts"), newestOnly()];
  const filter = h("input", { type: "search", placeholder: "Filter by tag", "aria-label": "Filter by tag", input: draw });
  const isLog = h("input", { type: "checkbox", change: draw });
  const rank = (tag) => ["loss", "average_loss", "auc", "accuracy"].concat(tag).indexOf(tag);
  let found = [];
  function draw() {
    redraw(charts, [found, filter.value, isLog.checked], () => {
      const runs = [...new Set(found.flat().map(({ run }) => run))];
      const series = found.flatMap((scalars, job) =>
        scalars.map(({ run, tag, points }) =>
          ids.length > 1
            ? { tag, points, name: `${ids[job]} ${run || "train"}`, color: colour(job), dashed: run !== "" && run !== "train" }
            : { tag, points, name: run || "train", color: colour(runs.indexOf(run)) },
        ),
      );
      const tags = [...new Set(series.map(({ tag }) => tag))].filter((tag) => tag.includes(filter.value)).sort((a, b) => rank(a) - rank(b) || a.localeCompare(b));
      const axes = { x: { title: "step", fromZero: true, isWhole: true }, y: { isLog: isLog.checked } };
      return tags.length ? tags.slice(0, 60).map((tag) => chart(tag, series.filter((one) => one.tag === tag), axes)) : empty("No event file has such scalars yet.");
    });
  }
  return {
    nodes: [h("div.bar", {}, filter, h("label", {}, isLog, " Log scale")), charts],
    refresh: () => useNewest(Promise.all(ids.map((id) => request(`/console/jobs/${encodeURIComponent(id)}/scalars`))), (all) => draw((found = all))),
  };
}
