/** The end of an output of any length, where a traceback would be. */
export class Tail {
  readonly #most: number;
  #text = "";
  #cut = 0;

  constructor(most: number) {
    this.#most = most;
  }

  /** `cut` counts what went missing before `text`. */
  add({ text, cut }: { text: string; cut: number }): void {
    if (cut > 0) this.#keep(0);
    this.#cut += cut;
    this.#text += text;
    if (this.#text.length > 2 * this.#most) this.#keep(this.#most);
  }

  /** Gives what it has, in at most `mostBytes` of JSON, and starts afresh. */
  take(mostBytes = Infinity): { text: string; cut: number } {
    this.#keep(this.#most);
    const bytes = () => new TextEncoder().encode(JSON.stringify(this.#text)).length;
    while (mostBytes < 6 * this.#text.length && bytes() > mostBytes)
      this.#keep(this.#text.length >> 1);
    const taken = { text: this.#text, cut: this.#cut };
    [this.#text, this.#cut] = ["", 0];
    return taken;
  }

  /** As `take`, with a notice of what is missing. */
  takeText(mostBytes?: number): string {
    const { text, cut } = this.take(mostBytes);
    return cut > 0 ? `[${cut} earlier characters were cut]\n${text}` : text;
  }

  #keep(length: number): void {
    let start = Math.max(this.#text.length - length, 0);
    if ((this.#text.codePointAt(start - 1) ?? 0) > 0xffff) start++;
    this.#cut += start;
    this.#text = this.#text.slice(start);
  }
}

export const MOST_OUTPUT = 100_000;
