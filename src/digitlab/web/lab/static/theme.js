/** Light or dark, as the system has it or as the visitor last chose. */

const KEY = "digitlab theme";
const root = document.documentElement;
const system = matchMedia("(prefers-color-scheme: dark)");

/** A browser may forbid storage, and the theme then lasts until the page is left. @param {() => void} use */
function withStorage(use) {
  try {
    use();
  } catch {}
}

/** @param {HTMLElement} button @param {() => void} onChange */
export function followTheme(button, onChange) {
  withStorage(() => Object.assign(root.dataset, { theme: localStorage.getItem(KEY) ?? "" }));
  system.addEventListener("change", onChange);
  button.addEventListener("click", () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : system.matches;
    const theme = isDark ? "light" : "dark";
    root.dataset.theme = theme;
    withStorage(() => localStorage.setItem(KEY, theme));
    onChange();
  });
}
