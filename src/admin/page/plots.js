// The two plots. A series is { label, colour, values }, with a number or null for each sample.

// Threads hand in their counts once a second, out of step with the samples, so rates take a few.
const SMOOTHING = 4;
const MARGIN = { top: 8, right: 4, bottom: 20, left: 56 };

// How fast `counter` grew up to each sample.
function rates(samples, counter) {
  return samples.map((_, at) => {
    // The first few have too little before them, and share one rate.
    const from = Math.max(0, at - SMOOTHING);
    const [earlier, sample] = [samples[from], samples[from + SMOOTHING] ?? samples.at(-1)];
    const growth = counter(sample) - counter(earlier);
    const seconds = (sample.uptime_ms - earlier.uptime_ms) / 1000;
    // A replica that a reload has just added has no earlier count.
    return seconds > 0 && growth >= 0 ? growth / seconds : null;
  });
}

// From 0 to at least `most`, in round steps.
function ticks(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = [1, 2, 5, 10].map((n) => n * power).find((n) => n * 4 >= most);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, at) => at * step);
}

function stack(series) {
  let below = [];
  return series.map(({ values }) => (below = values.map((n, at) => (n ?? 0) + (below[at] ?? 0))));
}

class Plot {
  #pointer = null;
  #data = null;

  // `least` keeps noise from filling an idle plot.
  constructor(id, { isStacked, format, least }) {
    Object.assign(this, { isStacked, format, least });
    [this.canvas, this.legend] = byId(id).children;
    const point = (x) => {
      this.#pointer = x;
      if (this.#data) this.#draw();
    };
    this.canvas.addEventListener("pointermove", (event) =>
      point(event.clientX - this.canvas.getBoundingClientRect().left),
    );
    this.canvas.addEventListener("pointerleave", () => point(null));
  }

  show(samples, series, whenEmpty) {
    const ages = samples.map((sample) => (samples.at(-1).uptime_ms - sample.uptime_ms) / 1000);
    this.#data = { ages, series, whenEmpty };
    this.#draw();
  }

  #draw() {
    const { ages, series, whenEmpty } = this.#data;
    const { width, height } = this.canvas.getBoundingClientRect();
    if (!series.some(({ values }) => values.some((n) => n != null))) {
      const middle = { class: "empty", x: "50%", y: "50%", "text-anchor": "middle" };
      fill(this.canvas, svg("text", middle, whenEmpty));
      return fill(this.legend);
    }

    const heights = this.isStacked ? stack(series) : series.map(({ values }) => values);
    const levels = ticks(Math.max(this.least, ...heights.flat()));
    const span = Math.max(60, Math.round(ages[0]) + 1);
    const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
    const x = (age) => right - (age / span) * (right - left);
    const y = (value) => bottom - (value / levels.at(-1)) * (bottom - MARGIN.top);
    const spot = (value, at) => `${x(ages[at]).toFixed(1)},${y(value).toFixed(1)}`;

    const rules = levels.map((level) => [
      svg("path", { class: "rule", d: `M${left},${Math.round(y(level)) + 0.5}H${right}` }),
      svg("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, this.format(level)),
    ]);
    const times = (span < 120 ? [0, 30, 60, 90] : [0, 60, 120, 180])
      .filter((age) => age <= span)
      .map((age) => {
        const place = { x: x(age), y: height - 4, "text-anchor": age ? "middle" : "end" };
        return svg("text", place, age ? `${age % 60 ? `${age} s` : duration(age)} ago` : "now");
      });
    const area = (tops, at) => {
      const floor = (heights[at - 1] ?? tops.map(() => 0)).map(spot).reverse();
      return `M${[...tops.map(spot), ...floor].join("L")}Z`;
    };
    // Where a value is not known, the line has a gap.
    const line = (values) =>
      values
        .map((n, at) => (n == null ? "" : `${values[at - 1] == null ? "M" : "L"}${spot(n, at)}h0`))
        .join("");
    const [kind, trace] = this.isStacked ? ["area", area] : ["line", line];
    const marks = heights.map((values, at) =>
      svg("path", { class: kind, style: coloured(series[at].colour), d: trace(values, at) }),
    );

    // The legend reads the sample under the pointer, or else the last.
    const isPointed = this.#pointer != null;
    const distances = ages.map((age) => Math.abs(x(age) - (this.#pointer ?? right)));
    const chosen = distances.indexOf(Math.min(...distances));
    const d = `M${x(ages[chosen])},${MARGIN.top}V${bottom}`;
    fill(this.canvas, rules, times, marks, isPointed && svg("path", { class: "cursor", d }));
    fill(
      this.legend,
      series.map(({ label, colour, values }) =>
        html("li", {}, key(colour, label), html("b", { class: "number" }, this.format(values[chosen]))),
      ),
      isPointed && html("li", { class: "faint" }, `${Math.round(ages[chosen])} s ago`),
    );
  }
}
