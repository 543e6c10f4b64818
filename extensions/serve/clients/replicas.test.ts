// Two processes on one Postgres.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, chownSync } from "node:fs";
import { after, test, type TestContext } from "node:test";
import { connect, decide, lastSaid, said, say } from "./ag-ui.ts";
import { ADVICE, cutAfter, Helpdesk, REFUNDED, scratch, until } from "./helpdesk.ts";

// Postgres refuses to run as root.
const [cwd, user] = [scratch(), process.getuid?.() === 0 ? 65534 : undefined];
if (user) chownSync(cwd, user, user);
function run(line: string): void {
  const [program, ...args] = line.split(" ");
  execFileSync(program!, args, { cwd, uid: user, gid: user, stdio: "ignore" });
}
run("initdb -D data -U postgres -A trust -E UTF8 --no-locale --no-sync");
appendFileSync(
  `${cwd}/data/postgresql.conf`,
  `listen_addresses = ''\nunix_socket_directories = '${cwd}'\n`,
);
run("pg_ctl -D data -l log -w start");
after(() => run("pg_ctl -D data -m immediate stop"));

async function replicas(t: TestContext): Promise<[Helpdesk, Helpdesk]> {
  const env = { AMPHI_STORE: `postgres://postgres@${encodeURIComponent(cwd)}/postgres` };
  return [await Helpdesk.start(t, env), await Helpdesk.start(t, env)];
}

test("another replica streams the rest from the cursor, while it is written", async (t) => {
  const [first, second] = await replicas(t);
  const [agent, cursor, seen] = [connect(first, "acme", "live"), { id: "" }, new Set<string>()];
  agent.fetch = cutAfter("Let ", cursor);
  await assert.rejects(say(agent, "My router is broken"));
  [agent.url, agent.headers["Last-Event-ID"]] = [`${second.url}/ag-ui`, cursor.id];
  await agent.runAgent(
    {},
    { onTextMessageContentEvent: ({ event }) => void seen.add(event.delta) },
  );
  assert.match(lastSaid(agent), ADVICE);
  assert.ok(seen.size > 1, "the rest came in one piece");
});

test("another replica takes over a reply that kill -9 cut off", async (t) => {
  const [first, second] = await replicas(t);
  const [agent, cursor] = [connect(first, "acme", "killed"), { id: "" }];
  agent.fetch = cutAfter("Let ", cursor);
  await assert.rejects(say(agent, "My router is broken"));
  await first.kill();
  [agent.url, agent.headers["Last-Event-ID"]] = [`${second.url}/ag-ui`, cursor.id];
  const notices: string[] = [];
  await agent.runAgent({}, { onCustomEvent: ({ event }) => void notices.push(event.name) });
  assert.deepEqual([notices, said(agent.messages).length], [["withdrawn"], 2]);
  assert.match(lastSaid(agent), ADVICE);
});

test("an approval that both replicas get at once pays once", async (t) => {
  const desks = await replicas(t);
  const agents = desks.map((desk) => connect(desk, "acme", "twice"));
  await say(agents[0]!, "Refund order A-42");
  await agents[1]!.runAgent();
  await Promise.all(agents.map((agent) => decide(agent, true)));
  assert.deepEqual(agents.map(lastSaid), [REFUNDED, REFUNDED]);
  assert.equal(desks[0].refunds + desks[1].refunds, 1);
});

test("another replica stops the run", async (t) => {
  const [first, second] = await replicas(t);
  const agent = connect(first, "acme", "stopped");
  const replying = say(agent, "My router is broken");
  await until(() => lastSaid(agent).startsWith("Let "));
  await Promise.all([second.stop("/ag-ui/stopped"), replying]);
  assert.equal((await second.json("/ag-ui/stopped")).status, "cancelled");
});
