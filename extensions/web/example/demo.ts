/** A document with a bug, and a scripted model that knows how to fix it. It needs no key. */

import { textOf } from "amphi-web";
import type { ModelChunk, ModelRequest, ToolResult } from "amphi-web";

const MOST_QUOTED = 200;
const BUG = "    return sum(values) / len(values)";
const FIX = `    known = [value for value in values if value is not None]
    return sum(known) / len(known)`;

export const PROGRAM = `# Daily highs 🌞 in °C. The sensor was off on Wednesday.
highs = {"Mon": 18.5, "Tue": 21.0, "Wed": None, "Thu": 23.5, "Fri": 19.0}


def average(values):
${BUG}


print(f"Average high: {average(highs.values()):.1f} °C")
`;

export async function* demo({ messages }: ModelRequest): AsyncGenerator<ModelChunk> {
  const asked = messages.findLastIndex(({ role }) => role === "user");
  const results = messages
    .slice(asked)
    .flatMap(({ parts }) =>
      parts.flatMap((part) => ("tool_result" in part ? part.tool_result : [])),
    );
  const [words, name, input] = nextMove(textOf(messages[asked]!), results.at(-1));
  for (const word of words.split(/(?<= )/)) {
    await new Promise((resolve) => setTimeout(resolve, 25));
    yield word;
  }
  if (name) yield { type: "tool_call", name, arguments: input };
}

function nextMove(
  request: string,
  last?: ToolResult,
): [words: string, tool?: string, input?: object] {
  if (
    !/\b(fix|run)\b/i.test(request) ||
    /\b(no|not|never|without|dont)\b|n['’]t\b/i.test(request)
  ) {
    return ["I am only a script: ask me to run the program or to fix it, or pick a real model."];
  }
  if (!last) return ["Let me read the program.", "read_document"];
  if (last.is_error) {
    const why = ending(
      textOf(last)
        .trim()
        .split("\n")
        .at(-1)!
        .replace(/^Error: /, ""),
    );
    if (last.name !== "run_python") return [`I changed nothing. ${why}`];
    return [why.includes("call was denied") ? "I did not run it." : `It fails with ${why}`];
  }
  const result = parse(textOf(last));
  if (!result) return ["That is too long for me to read."];
  if (last.name === "run_python") {
    return [
      result.output.trim() ? `It prints: ${ending(result.output.trim())}` : "It prints nothing.",
    ];
  }
  if (last.name === "edit_code") return ["That is applied.", "read_document"];
  if (!/fix/i.test(request) || !result.text.includes(BUG)) {
    return ["I will run it, if you approve.", "run_python", { code: result.text }];
  }
  const edit = { action: "replace_text", oldText: BUG, text: FIX, baseVersion: result.version };
  return [
    "Wednesday has no reading, and None cannot be added to a number. The average should skip it.",
    "edit_code",
    { ...edit, description: "Skip days without a reading" },
  ];
}

/** Nothing, for a result that was cut for its length. */
function parse(json: string): { output: string; text: string; version: string } | undefined {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

function ending(text: string): string {
  return text.length > MOST_QUOTED ? `…${text.slice(-MOST_QUOTED)}` : text;
}
