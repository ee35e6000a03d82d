// Shows the frames that Python draws and sends back what the reader does. No mathematics here.

const REPEAT_PAUSE_MS = 450;
const SLIDER_STEPS = 200;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Edits a drawing into the next one in place, so that shapes glide and keep the keyboard's focus.
function morph(shown, next) {
  for (const name of shown.getAttributeNames()) {
    if (!next.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (next.tagName === "text") {
    shown.textContent = next.textContent;
    return;
  }
  const children = [...next.children];
  children.forEach((child, i) => {
    const old = shown.children[i];
    if (!old) shown.append(child);
    else if (old.tagName === child.tagName) morph(old, child);
    else old.replaceWith(child);
  });
  while (shown.children.length > children.length) shown.lastElementChild.remove();
}

// One request is in flight at a time. While it is, a slider's newer value replaces its older one.
function requestQueue(model) {
  const waiting = [];
  let busy = false;
  function next() {
    busy = waiting.length > 0;
    if (busy) model.send(waiting.shift().request);
  }
  function send(request, key) {
    const older = key && waiting.find((item) => item.key === key);
    if (older) older.request = request;
    else waiting.push({ request, key });
    if (!busy) next();
  }
  return { send, next, idle: () => !busy };
}

function slider(name, { label, low, high }, queue) {
  const logarithmic = low > 0;
  const [to, from] = logarithmic ? [Math.log, Math.exp] : [Number, Number];
  const span = to(high) - to(low);
  const input = make("input", { type: "range", min: 0, max: SLIDER_STEPS, name });
  const readout = make("output");
  function read(value) {
    readout.textContent = String(Number(value.toPrecision(4)));
    input.setAttribute("aria-valuetext", readout.textContent);
  }
  const valueAt = (position) => {
    const exact = from(to(low) + (span * position) / SLIDER_STEPS);
    return Number(logarithmic ? exact.toPrecision(2) : exact.toFixed(2));
  };
  input.addEventListener("input", () => {
    const value = valueAt(input.value);
    read(value);
    queue.send({ action: "set", settings: { [name]: value } }, name);
  });
  function show(settings) {
    const value = settings[name];
    if (valueAt(input.value) !== value) input.value = (SLIDER_STEPS * (to(value) - to(low))) / span;
    read(value);
  }
  return { element: make("label", {}, label, input, readout), show };
}

function button({ label, repeat, ...request }, queue) {
  const element = make("button", { type: "button" }, label);
  let timer = null;
  function stop() {
    clearInterval(timer);
    timer = null;
    element.textContent = label;
  }
  element.addEventListener("click", () => {
    if (timer) return stop();
    queue.send(request);
    if (!repeat) return;
    timer = setInterval(() => queue.idle() && queue.send(request), REPEAT_PAUSE_MS);
    element.textContent = "Pause";
  });
  return { element, stop };
}

function render({ model, el }) {
  const queue = requestQueue(model);
  const controls = model.get("controls");
  const sliders = Object.entries(controls.sliders).map(([name, range]) => slider(name, range, queue));
  const buttons = controls.buttons.map((description) => button(description, queue));
  const row = (items) => make("div", { className: "controls" }, ...items.map((i) => i.element));
  const stage = make("div", { className: "stage", role: "group" });
  const problem = make("div", { className: "problem", role: "alert" });
  const hideStill = make("style", {}, `.${model.get("still_class")} {display: none !important}`);
  el.classList.add("stickbreak", "tex2jax_ignore", "mathjax_ignore");
  el.append(hideStill, row(sliders), row(buttons), stage, problem);

  function press(event) {
    const shape = event.target.closest("[data-action]");
    if (!shape || (event.type === "keydown" && !["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    event.stopPropagation();
    queue.send({ action: shape.dataset.action, arguments: [Number(shape.dataset.argument)] });
  }
  stage.addEventListener("click", press);
  stage.addEventListener("keydown", press);
  el.dataset.lmSuppressShortcuts = "true";

  const stopAll = () => buttons.forEach((item) => item.stop());
  function show() {
    const frame = model.get("frame");
    const drawing = new DOMParser().parseFromString(frame.svg, "image/svg+xml").documentElement;
    if (stage.firstChild) morph(stage.firstChild, drawing);
    else stage.append(drawing);
    stage.setAttribute("aria-label", frame.caption);
    problem.textContent = frame.problem;
    if (frame.problem) stopAll();
    queue.next();
    if (queue.idle()) sliders.forEach((item) => item.show(frame.settings));
  }
  show();
  model.on("change:frame", show);
  return () => {
    stopAll();
    model.off("change:frame", show);
  };
}

export default { render };
