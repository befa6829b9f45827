// Hiding a run fits the axis to the others, as one collapsed run flattens them all.
for (const box of document.querySelectorAll(".legend input")) {
  box.onchange = () => {
    for (const it of document.querySelectorAll(`[data-line="${box.value}"]`)) it.toggleAttribute("hidden", !box.checked);
    document.querySelectorAll(".area").forEach(refit);
  };
}

// The curves stay in percent of the first axis, and the view moves over them.
function refit(area) {
  const [bottom, top] = [area.dataset.bottom, area.dataset.top].map(Number);
  const percent = (value) => (100 * (value - bottom)) / (top - bottom);
  const rings = [...area.querySelectorAll(".best:not([hidden])")];
  const boxes = [...area.querySelectorAll("g:not([hidden])")].map((it) => it.getBBox());
  const places = [...boxes.flatMap((it) => [it.y, it.y + it.height]), ...rings.map((it) => Number(it.dataset.y))];
  const [low, high] = [Math.min(...places), Math.max(...places)].map((it) => bottom + (it * (top - bottom)) / 100);
  const ticks = high > low ? ticksAround(low, high) : [bottom, top];
  const [first, span] = [percent(ticks[0]), percent(ticks.at(-1)) - percent(ticks[0])];
  const inView = (place) => `${(100 * (place - first)) / span}%`;

  area.querySelector("svg").setAttribute("viewBox", `0 ${first} 100 ${span}`);
  area.querySelector(".grid").setAttribute("d", ticks.map((it) => `M0 ${percent(it)}h100`).join(""));
  for (const ring of rings) ring.style.bottom = inView(ring.dataset.y);
  const label = (it) => Object.assign(document.createElement("span"), { textContent: it, style: `bottom: ${inView(percent(it))}` });
  area.querySelector(".scale").replaceChildren(...ticks.map(label));
}

// As `Axis.around` in plots.py.
function ticksAround(low, high) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = decade * [1, 2, 5, 10, 20].find((it) => it * decade * 5 >= high - low);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: last - first + 1 }, (_, index) => Number(((first + index) * step).toPrecision(10)));
}
