function rateRow(side, rate) {
  if (!rate) return make("small", {}, "Nothing was scored. ");
  const title = `${side.label}: ${percent(rate.value)} (${interval(rate)})`;
  const range = make("i", { style: `left: ${percent(rate.low)}; width: ${percent(rate.high - rate.low)}` });
  const point = make("b", { style: `left: ${percent(rate.value)}` });
  const track = make("div", { className: "track", role: "img", ariaLabel: title }, range, point);
  return make("div", { className: `rate ${side.role}`, title }, track, make("span", {}, percent(rate.value)));
}

const axis = (...labels) => make("div", { className: "axis" }, labels.map((label) => make("span", {}, label)));

function ratePlot() {
  const rows = [["All scorers", (summary) => summary.pass_rate]];
  if (sides.some((side) => side.repeats > 1)) rows.push(["Cases that pass every repeat", (summary) => summary.every_repeat]);
  current.summary.scorers.forEach(({ name }, index) => rows.push([name, (summary) => summary.scorers[index].pass_rate]));
  const plotted = rows.flatMap(([name, rate]) => [make("h3", {}, name), ...sides.map((side) => rateRow(side, rate(side.summary)))]);
  return [...plotted, make("div", { className: "rate" }, axis("0%", "50%", "100%"))];
}

function histogram(measure, format) {
  const top = Math.max(1, most(sides.map((side) => most(side.trials.map(measure)))));
  const bins = Math.min(20, top + 1);
  // Shares, since the two sides may have different numbers of runs.
  const shares = sides.map((side) => {
    const shares = Array(bins).fill(0);
    for (const trial of side.trials) shares[Math.min(bins - 1, Math.floor((measure(trial) / top) * bins))] += 1 / side.trials.length;
    return shares;
  });
  const tallest = most(shares.flat()) || 1;
  const bar = (side, share, bin) =>
    make("i", {
      className: side.role,
      style: `height: ${share && Math.max(2, (share / tallest) * 100)}%`,
      title: `${side.label}: ${percent(share)} of runs, ${format((top * bin) / bins)} to ${format((top * (bin + 1)) / bins)}`,
    });
  const columns = shares[0].map((_, bin) => make("div", {}, sides.map((side, index) => bar(side, shares[index][bin], bin))));
  return [make("div", { className: "bins" }, columns), axis(format(0), top > 1 ? format(top / 2) : "", format(top))];
}
