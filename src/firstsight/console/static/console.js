// What every page shares. The server draws and escapes all markup; scripts only ever set text.
export const $ = (selector) => document.querySelector(selector);
const POLL_MS = 500, REDRAW_MS = 30000;

let fading;
export function toast(text, { bad = false, stay = false } = {}) {
  Object.assign($("#toast"), { textContent: text, hidden: !text, className: bad ? "failed" : "" });
  clearTimeout(fading);
  if (!stay) fading = setTimeout(() => ($("#toast").hidden = true), bad ? 12000 : 5000);
}
export const complain = (error) => toast(error.message, { bad: true });

export async function ask(url, method = "GET", body = undefined) {
  const answer = await fetch(url, { method, body, headers: { "Content-Type": "application/json" } });
  if (!answer.ok) {
    const told = await answer.json().catch(() => ({}));
    throw new Error(told.detail ?? `The console answered ${answer.status}.`);
  }
  return answer;
}

async function drawn(url) {
  return new DOMParser().parseFromString(await (await ask(url)).text(), "text/html");
}

let asked = 0, last = Date.now();
export async function redraw() {
  const mine = ++asked, page = await drawn(location.href);
  if (mine !== asked) return;
  last = Date.now();
  const fresh = page.querySelector("#live");
  if (!fresh.isEqualNode($("#live"))) $("#live").replaceWith(fresh);
  document.dispatchEvent(new Event("redrawn"));
}

async function poll() {
  const { revision, every = revision ? REDRAW_MS : Infinity } = $("#live")?.dataset ?? {};
  try {
    if (!document.hidden) {
      const changed = revision && revision !== (await (await ask("/api/revision")).text());
      if (changed || Date.now() - last >= every) await redraw();
      $("#offline").hidden = true;
    }
  } catch (error) {
    Object.assign($("#offline"), { hidden: false, textContent: `Not updating: ${error.message}` });
  }
  setTimeout(poll, POLL_MS);
}
setTimeout(poll, POLL_MS);

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-post], [data-delete]");
  if (!button) return;
  const { post, body, wait = "" } = button.dataset;
  button.disabled = true;
  toast(wait, { stay: true });
  try {
    await ask(post ?? button.dataset.delete, post ? "POST" : "DELETE", body);
    await redraw();
    toast("");
  } catch (error) {
    complain(error);
  }
  button.disabled = false;
});

// A tall graph opens on the marked foothold, or else on its middle, where the Internet is.
const graph = $(".graph");
if (graph) {
  const { top, height } = ($('.graph rect[stroke-width="3"]') ?? $(".graph svg")).getBoundingClientRect();
  graph.scrollTop = top - graph.getBoundingClientRect().top + (height - graph.clientHeight) / 2;
}

for (const part of document.querySelectorAll("[data-load]")) {
  drawn(part.dataset.load).then(
    (page) => part.replaceChildren(...page.body.childNodes),
    (error) => (part.firstElementChild.textContent = error.message),
  );
}
