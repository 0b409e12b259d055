// An answer is a number or a sorted list of labels. A draft is what is marked but not yet saved.

export const same = (a, b) => JSON.stringify(sorted(a)) === JSON.stringify(sorted(b));
const sorted = (answer) => (Array.isArray(answer) ? answer.toSorted() : answer);

export function words(answer, nothing) {
  if (!Array.isArray(answer)) return String(answer);
  return answer.join(", ") || nothing;
}

export function holds(answer, option) {
  if (answer === null) return false;
  return option.joins ? answer.includes(option.answer[0]) : same(answer, option.answer);
}

/** Each option's key, or null. A point on a scale is its own key, and "nothing" is 0. */
export function keysOf(options) {
  const points = options.map((option) => option.answer);
  if (typeof points[0] === "number") {
    const small = points[0] >= -9 && points.at(-1) <= (points[0] > 0 ? 10 : 9);
    return points.map((point) => (small ? String(point % 10) : null));
  }
  return points.map((answer, at) => (!answer.length ? "0" : at < 9 ? String(at + 1) : null));
}

export class Draft {
  constructor(item) {
    this.item = item;
    this.expected = item.expected;
    this.others = [...item.also_ok];
  }

  get changed() {
    return !same(this.expected, this.item.expected) || !same(this.others, this.item.also_ok);
  }

  /** Mark an option. One that joins others is switched on or off. */
  pick(option) {
    if (!option.joins) return this.set(option.answer);
    const joined = this.item.options.filter((each) => each.joins);
    const marked = joined.filter((each) => holds(this.expected, each) !== (each === option));
    this.expected = marked.map((each) => each.answer[0]).sort();
  }

  set(answer) {
    this.expected = answer;
    this.others = this.others.filter((other) => !same(other, answer));
  }

  allows(answer) {
    return this.others.some((other) => same(other, answer));
  }

  /** Let an answer count as right too, or stop that. The first one given is the label. */
  toggleOther(answer) {
    if (this.expected === null) return this.set(answer);
    if (this.allows(answer)) this.others = this.others.filter((other) => !same(other, answer));
    else if (!same(answer, this.expected)) this.others.push(answer);
  }

  /** Keep what is marked as also right, and start on another answer. */
  setAside() {
    if (this.expected !== null && !this.allows(this.expected)) this.others.push(this.expected);
    this.expected = null;
  }
}
