// A study's trials, as plots and as a table.

function trialPlots(trials, metric, { params, goal }) {
  const done = trials.filter((trial) => trial.finalMetric);
  const value = (trial) => trial.finalMetric.objectiveValue;
  // The platform lists the best first.
  const dots = (place) => [
    { name: "trials", color: colour(0), dots: true, points: done.slice(1).map((trial) => [place(trial), value(trial), `trial ${trial.trialId}`]) },
    { name: "best", color: colour(1), dots: true, points: done.slice(0, 1).map((trial) => [place(trial), value(trial)]) },
  ];
  const better = goal === "MINIMIZE" ? Math.min : Math.max;
  const record = [];
  for (const trial of done.toSorted((a, b) => a.trialId - b.trialId)) record.push([Number(trial.trialId), better(value(trial), record.at(-1)?.[1] ?? value(trial))]);
  const byParameter = ({ parameterName, type, scaleType }) => {
    const own = (trial) => trial.hyperparameters[parameterName];
    const names = type === "CATEGORICAL" && [...new Set(done.map(own))].sort();
    const x = { title: parameterName, names, isLog: scaleType === "UNIT_LOG_SCALE" && type !== "DISCRETE", isWhole: type === "INTEGER" };
    return chart(`${metric} by ${parameterName}`, dots((trial) => (names ? names.indexOf(own(trial)) : Number(own(trial)))), { x });
  };
  const progress = [{ name: "best so far", color: colour(2), points: record }, ...dots((trial) => Number(trial.trialId))];
  return h("div.charts", {}, chart(`${metric} by trial`, progress, { x: { title: "trial", isWhole: true } }), params.map(byParameter));
}

function trialsView() {
  const node = h("div.stack");
  let [job, order] = [null, null];
  function draw() {
    const { trials = [], hyperparameterMetricTag: metric } = job.trainingOutput ?? {};
    const study = job.trainingInput.hyperparameters;
    const parameter = ({ parameterName, type }) => [parameterName, (trial) => (type === "CATEGORICAL" ? String : Number)(trial.hyperparameters[parameterName])];
    const columns = [
      ["Trial", (trial) => Number(trial.trialId)],
      ["State", (trial) => trial.state, (trial) => (trial.isTrialStoppedEarly ? h("span.state", {}, "Stopped early") : badge(trial.state))],
      [metric, (trial) => trial.finalMetric?.objectiveValue],
      ["Step", (trial) => trial.finalMetric && Number(trial.finalMetric.trainingStep)],
      ...study.params.map(parameter),
      ["Time", (trial) => new Date(trial.endTime) - new Date(trial.startTime), duration],
      ["", () => "", (trial) => h("td.wrap.dim", { title: trial.errorMessage }, trial.errorMessage?.split("\n")[0])],
    ];
    function title([name], index) {
      const click = () => draw((order = { index, sign: order?.index === index ? -order.sign : 1 }));
      const sign = order?.index === index && order.sign;
      const button = name && h("button.quiet", { type: "button", "data-key": `column ${index}`, click }, name, sign && (sign > 0 ? " ▲" : " ▼"));
      return h("th", { scope: "col", "aria-sort": sign && (sign > 0 ? "ascending" : "descending") }, button);
    }
    const key = order && columns[order.index][1];
    const sorted = key ? trials.toSorted((a, b) => (key(a) == null) - (key(b) == null) || order.sign * ((key(a) > key(b)) - (key(a) < key(b)))) : trials;
    const cell = (trial, [, value, shown]) => (shown ? shown(trial) : typeof value(trial) === "number" ? number(value(trial)) : value(trial));
    redraw(node, [trials, order], () =>
      trials.length
        ? [trialPlots(trials, metric, study), table(columns.map(title), sorted.map((trial) => columns.map((column) => cell(trial, column))))]
        : empty("No trial has started yet."),
    );
  }
  return { nodes: [node], refresh: (latest) => draw((job = latest)) };
}
