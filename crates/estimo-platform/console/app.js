// The token, the theme, and the choice of view. A view has a `title`, its `nodes`, and `refresh`.

const BETWEEN_REFRESHES = 1000;
const [main, trouble, themeButton] = ["main", "#trouble", "#theme"].map((selector) => document.querySelector(selector));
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

async function show() {
  const [section, ...rest] = location.hash.slice(2).split("/").filter(Boolean).map(decodeURIComponent);
  const choices = { jobs: [jobsView, jobView], models: [modelsView, modelView], compare: [jobsView, compareView] };
  const view = (current = (Object.hasOwn(choices, section) ? choices[section][Math.min(rest.length, 1)] : jobsView)(...rest));
  for (const tab of document.querySelectorAll("header nav a")) tab.ariaCurrent = (section === "models") === tab.hash.endsWith("models") ? "page" : null;
  document.title = `${view.title} · estimo`;
  main.replaceChildren(...present(view.nodes));
  main.focus({ preventScroll: true });
  while (view === current) {
    if (!document.hidden) await guarded(view.refresh)().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, BETWEEN_REFRESHES));
  }
}

function showTheme() {
  const theme = localStorage.getItem("theme") ?? "auto";
  [document.documentElement.dataset.theme, themeButton.textContent] = [theme, `Theme: ${theme}`];
}

themeButton.addEventListener("click", () => showTheme(localStorage.setItem("theme", { auto: "dark", dark: "light", light: "auto" }[document.documentElement.dataset.theme])));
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
