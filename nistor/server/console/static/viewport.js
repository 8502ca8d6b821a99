// Pan and zoom for the lineage graph, by pointer and by keyboard.

const MIN_SCALE = 0.05;
const MAX_SCALE = 2;
const READABLE = 0.7;
const MIN_TALL_TRACE_SCALE = 0.35; // below it, a wide fan-out is left to be panned vertically
const MARGIN = { x: 32, y: 56 }; // the notes lie along the top, and the legend along the bottom
const STEP = 1.25;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOM_KEYS = { "+": "in", "=": "in", "-": "out", 0: "fit" };

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;

  constructor(svg) {
    this.svg = svg;
    this.layer = svg.querySelector(".viewport");
    svg.removeAttribute("viewBox"); // it fits the graph where there is no script
    svg.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    svg.addEventListener("pointerdown", (event) => this.#drag(event));
    svg.addEventListener("dragstart", (event) => event.preventDefault());
    svg.addEventListener("keydown", (event) => this.#key(event));
    svg.parentElement.addEventListener("focusin", ({ target }) => {
      if (target.matches(".graph a:focus-visible")) this.#reveal(target);
    });
    for (const button of svg.parentElement.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => this.#zoom(button.dataset.zoom));
    }
  }

  card(key) {
    return this.svg.querySelector(`[data-card="${CSS.escape(key)}"]`);
  }

  // Shows a trace from end to end. Of a graph that would be too small to read, it shows the part
  // near the subject.
  frame() {
    const lit = [...this.svg.querySelectorAll("[data-card].lit")];
    const box = this.#around(lit.length ? lit : [this.layer]);
    const row = this.svg.querySelector(".row.chosen");
    const card = row?.closest("[data-card]") ?? this.svg.querySelector(".origin");
    const widthScale = this.#scaleFor({ x: box.x, y: [0, 1] });
    const minScale = lit.length ? Math.min(MIN_TALL_TRACE_SCALE, widthScale) : READABLE;
    this.#show(box, Math.max(minScale, this.#scaleFor(box)), this.#around([card]));
    this.#reveal(row ?? card.querySelector("a"));
  }

  // Keeps a card where it was on the screen, although the layout around it has changed.
  hold(key, before, scale) {
    this.#move(0, 0, scale);
    const now = this.card(key).getScreenCTM();
    this.#move(before.e - now.e, before.f - now.f);
  }

  #move(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.layer.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  #around(elements) {
    const frame = this.svg.getBoundingClientRect();
    const boxes = elements.map((element) => element.getBoundingClientRect());
    const span = (from, to, offset) => [
      (Math.min(...boxes.map((box) => box[from])) - frame[from] - offset) / this.scale,
      (Math.max(...boxes.map((box) => box[to])) - frame[from] - offset) / this.scale,
    ];
    return { x: span("left", "right", this.x), y: span("top", "bottom", this.y) };
  }

  #scaleFor({ x, y }) {
    const { clientWidth, clientHeight } = this.svg;
    const across = (clientWidth - 2 * MARGIN.x) / (x[1] - x[0]);
    return clamp(Math.min(across, (clientHeight - 2 * MARGIN.y) / (y[1] - y[0])), MIN_SCALE, 1);
  }

  #show(box, scale, subject = box) {
    const offset = (axis, room) => {
      const [from, to] = box[axis].map((value) => value * scale);
      if (to - from <= room - 2 * MARGIN[axis] + 1) return (room - from - to) / 2;
      const centred = (room - (subject[axis][0] + subject[axis][1]) * scale) / 2;
      return clamp(centred, room - MARGIN[axis] - to, MARGIN[axis] - from);
    };
    this.#move(offset("x", this.svg.clientWidth), offset("y", this.svg.clientHeight), scale);
  }

  #zoom(how) {
    if (how === "fit") {
      const box = this.#around([this.layer]);
      this.#show(box, this.#scaleFor(box));
    } else {
      this.#zoomAt(this.svg.clientWidth / 2, this.svg.clientHeight / 2, how === "in" ? STEP : 1 / STEP);
    }
  }

  #zoomAt(x, y, factor) {
    const scale = clamp(this.scale * factor, MIN_SCALE, MAX_SCALE);
    const ratio = scale / this.scale;
    this.#move(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  #wheel(event) {
    event.preventDefault();
    const frame = this.svg.getBoundingClientRect();
    // A pinch on a trackpad comes as small turns of the wheel with Ctrl held.
    const turn = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 6 : 1);
    const factor = Math.exp(-clamp(turn, -120, 120) / 500);
    this.#zoomAt(event.clientX - frame.left, event.clientY - frame.top, factor);
  }

  #drag(down) {
    if (down.button !== 0 || !down.isPrimary) return;
    const { x, y } = this;
    const dragging = new AbortController();
    const { signal } = dragging;
    const move = (event) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      if (!this.svg.hasPointerCapture(down.pointerId) && Math.hypot(dx, dy) < 4) return;
      this.svg.setPointerCapture(down.pointerId); // so that the drag clicks no link
      this.svg.classList.add("dragging");
      this.#move(x + dx, y + dy);
    };
    const end = () => {
      this.svg.classList.remove("dragging");
      dragging.abort();
    };
    addEventListener("pointermove", (event) => event.isPrimary && move(event), { signal });
    addEventListener("pointerup", end, { signal });
    addEventListener("pointercancel", end, { signal });
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = ARROWS[event.key];
    if (arrow) this.#move(this.x + 80 * arrow[0], this.y + 80 * arrow[1]);
    else if (event.key in ZOOM_KEYS) this.#zoom(ZOOM_KEYS[event.key]);
    else return;
    event.preventDefault();
  }

  #reveal(element) {
    const frame = this.svg.getBoundingClientRect();
    const box = element.getBoundingClientRect();
    const shift = (from, to, margin) =>
      Math.max(0, frame[from] + margin - box[from]) || Math.min(0, frame[to] - margin - box[to]);
    this.#move(this.x + shift("left", "right", MARGIN.x), this.y + shift("top", "bottom", MARGIN.y));
  }
}
