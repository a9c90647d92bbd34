// The token, the project, the theme, and the choice of view. A view has a `title`, its `nodes`, and `refresh`.

const BETWEEN_REFRESHES = 1000;
const REFRESHES_BETWEEN_PROJECTS = 5;
const [main, trouble, themeButton] = ["main", "#trouble", "#theme"].map((selector) => document.querySelector(selector));
const projectChoice = document.querySelector("#project");
let current = null;

/** Shows what goes wrong in an action. */
function guarded(action) {
  return async () => {
    try {
      await action();
      trouble.textContent = "";
    } catch (error) {
      if (error.status === 401) signIn();
      else trouble.textContent = error.status ? error.message : "The platform does not answer.";
      if (!error.status && !error.message.match(/fetch|load/i)) throw error;
    }
  };
}

function signIn() {
  const token = h("input", { type: "password", "aria-label": "Token", required: true });
  function submit(event) {
    event.preventDefault();
    localStorage.setItem("token", token.value.trim());
    show();
  }
  const words = ["Open the link that ", h("code", {}, "estimo platform"), " printed, or paste the file ", h("code", {}, "token"), " from its state folder."];
  current = null;
  main.replaceChildren(card("The console needs the platform's token", h("p.dim", {}, words), h("form.bar", { submit }, token, h("button.primary", {}, "Open"))));
  token.focus();
}

/** Offers the projects. A page starts in the one that was chosen last, or else in `default`, which sees all. */
async function offerProjects() {
  const names = await request("/console/projects");
  const chosen = localStorage.getItem("project");
  project ??= names.includes(chosen) ? chosen : names[0];
  const offered = [...new Set([project, ...names])].sort();
  redraw(projectChoice, offered, () => offered.map((name) => h("option", { value: name, selected: name === project }, name)));
  projectChoice.hidden = offered.length < 2;
}

function changeProject() {
  project = projectChoice.value;
  localStorage.setItem("project", project);
  jobsChoice.pages.length = 0;
  jobsChoice.compared.clear();
  // The same name in another project is another job or model.
  history.pushState(null, "", location.hash.startsWith("#/models") ? "#/models" : "#/jobs");
  show();
}

async function show() {
  const [section, ...rest] = location.hash.slice(2).split("/").filter(Boolean).map(decodeURIComponent);
  const choices = { jobs: [jobsView, jobView], models: [modelsView, modelView], compare: [jobsView, compareView] };
  const view = (current = (Object.hasOwn(choices, section) ? choices[section][Math.min(rest.length, 1)] : jobsView)(...rest));
  for (const tab of document.querySelectorAll("header nav a")) tab.ariaCurrent = (section === "models") === tab.hash.endsWith("models") ? "page" : null;
  document.title = `${view.title} · estimo`;
  main.replaceChildren(...present(view.nodes));
  main.focus({ preventScroll: true });
  for (let count = 0; view === current; count++) {
    const refresh = async () => {
      if (project === null || count % REFRESHES_BETWEEN_PROJECTS === 0) await offerProjects();
      await view.refresh();
    };
    if (!document.hidden) await guarded(refresh)().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, BETWEEN_REFRESHES));
  }
}

function showTheme() {
  const theme = localStorage.getItem("theme") ?? "auto";
  [document.documentElement.dataset.theme, themeButton.textContent] = [theme, `Theme: ${theme}`];
}

themeButton.addEventListener("click", () => showTheme(localStorage.setItem("theme", { auto: "dark", dark: "light", light: "auto" }[document.documentElement.dataset.theme])));
projectChoice.addEventListener("change", changeProject);
addEventListener("hashchange", show);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input[type=search], textarea")) return;
  event.preventDefault();
  search.focus();
});

// Only a link with the right token replaces the one that is kept.
const linked = new URLSearchParams(location.search).get("token");
if (linked && document.body.dataset.authorized === "true") localStorage.setItem("token", linked);
history.replaceState(null, "", `/${location.hash}`);
showTheme();
show();
