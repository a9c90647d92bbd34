// Models, their versions, and a form to try one.

function modelsView() {
  const list = h("div");
  function row({ name, defaultVersion, description, labels: own }) {
    return [link(lastPart(name), "models", lastPart(name)), defaultVersion && lastPart(defaultVersion.name), defaultVersion && badge(defaultVersion.state), h("td.wrap", {}, description), labels(own)];
  }
  async function refresh() {
    const models = await listAll(inProject("/models"), "models");
    const hint = ["There are no models yet. Make one with ", h("code", {}, "estimo models create NAME")];
    redraw(list, models, () => (models.length ? table(["Model", "Default version", "State", "Description", "Labels"], models.map(row)) : empty(hint)));
  }
  return { title: "Models", nodes: [h("h1", {}, "Models"), list], refresh };
}

/** Lists of numbers and words stay on one line. */
const readable = (value) => JSON.stringify(value, null, 2).replace(/\[\n[^[\]{}]*\]/g, (list) => list.replace(/\n\s*/g, " "));

function modelView(model) {
  const path = `/models/${encodeURIComponent(model)}/versions`;
  const [list, answer] = [h("div"), h("pre.well", { role: "status" }, "The answer will be shown here.")];
  const version = h("select", { "aria-label": "Version", change: guarded(fill) });
  const body = h("textarea", { "aria-label": "Request", spellcheck: "false", keydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && predict() });
  let example = "";

  async function fill() {
    const fresh = readable(await request(`/console${path}/${version.value}/example`));
    // What the user has typed stays.
    if (body.value === example) body.value = example = fresh;
  }
  async function predict() {
    const outcome = request(inProject(`${path}/${version.value}:predict`), { body: body.value || "{}" });
    [answer.textContent, answer.style.color] = await outcome.then((value) => [readable(value), ""], (error) => [error.message, "var(--bad)"]);
  }
  const controls = h("div.bar", {}, version, h("button.primary", { type: "button", click: predict }, "Predict"), h("span.dim", {}, "or Ctrl+Enter"));
  const form = h("div.halves", { hidden: true }, card("Try a prediction", h("div.stack", {}, body, controls)), card("Answer", answer));

  function row({ name, state, isDefault, deploymentUri, createTime, errorMessage }) {
    const click = guarded(() => request(inProject(`${path}/${lastPart(name)}:setDefault`), { body: "{}" }).then(refresh));
    const role = isDefault ? h("span.label", {}, "Default") : state === "READY" && h("button", { type: "button", "data-key": name, click }, "Make default");
    return [lastPart(name), badge(state), role, moment(createTime), h("td.wrap", {}, h("code", {}, deploymentUri), errorMessage && h("div", { color: "var(--bad)" }, errorMessage))];
  }
  async function refresh() {
    const versions = await listAll(inProject(path), "versions");
    const hint = ["It has no versions yet. Deploy one with ", h("code", {}, `estimo versions create v1 --model ${model} --origin EXPORT`)];
    redraw(list, versions, () => (versions.length ? table(["Version", "State", "", "Created", "Copied from"], versions.map(row)) : empty(hint)));
    const [ready, chosen] = [versions.filter(({ state }) => state === "READY"), version.value];
    const option = ({ name, isDefault }) => h("option", { selected: chosen ? lastPart(name) === chosen : isDefault }, lastPart(name));
    redraw(version, ready.map(({ name }) => name), () => ready.map(option));
    form.hidden = !ready.length;
    if (ready.length && version.value !== chosen) await fill();
  }
  return { title: model, nodes: [h("h1", {}, model), list, form], refresh };
}
