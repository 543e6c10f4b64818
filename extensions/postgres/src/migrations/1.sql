-- Times are milliseconds since the Unix epoch. An index cannot hold a long text, so a name is
-- indexed by its start and an id by its hash.

CREATE TABLE {schema}.runs (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    agent text COLLATE "C",
    session text COLLATE "C",
    tenant text COLLATE "C",
    status text NOT NULL DEFAULT 'running',
    detail text,
    due_ms bigint,
    has_input boolean NOT NULL DEFAULT false,
    cancel text,
    failures bigint NOT NULL DEFAULT 0,
    progress bigint NOT NULL DEFAULT 0,
    started_ms bigint NOT NULL,
    updated_ms bigint NOT NULL,
    -- New with each change of the state or the owner.
    version uuid NOT NULL,
    -- The owner's token, the end of its lease, and the number of its last write.
    claim uuid,
    lease_ms bigint,
    written bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 80);
CREATE INDEX due_runs ON {schema}.runs (left(agent, 200), coalesce(lease_ms, due_ms))
    WHERE coalesce(lease_ms, due_ms) IS NOT NULL;
CREATE INDEX owned_runs ON {schema}.runs (claim) WHERE claim IS NOT NULL;
-- For listings. Their conditions and the other length keep the planner from taking one of these to
-- find a key or a due run, as it would while the table is small.
CREATE INDEX runs_by_status ON {schema}.runs (status, key) WHERE agent IS NOT NULL;
CREATE INDEX runs_by_agent ON {schema}.runs (left(agent, 199), key) WHERE agent IS NOT NULL;
CREATE INDEX runs_by_session ON {schema}.runs (left(session, 199), key) WHERE session IS NOT NULL;
CREATE INDEX runs_by_tenant ON {schema}.runs (left(tenant, 199), key) WHERE tenant IS NOT NULL;

CREATE TABLE {schema}.steps (
    run bigint NOT NULL REFERENCES {schema}.runs ON DELETE CASCADE,
    path text COLLATE "C" NOT NULL,
    wait text COLLATE "C",
    entry text NOT NULL,
    PRIMARY KEY (run, path)
);
CREATE INDEX waits ON {schema}.steps (wait) WHERE wait IS NOT NULL;
CREATE INDEX waits_by_run ON {schema}.steps (run, path) WHERE wait IS NOT NULL;

CREATE TABLE {schema}.sessions (
    hash bytea PRIMARY KEY,
    id text NOT NULL,
    version bigint NOT NULL,
    head text NOT NULL
);
CREATE TABLE {schema}.messages (
    session bytea NOT NULL REFERENCES {schema}.sessions ON DELETE CASCADE,
    position bigint NOT NULL,
    message text NOT NULL,
    PRIMARY KEY (session, position)
);
CREATE TABLE {schema}.session_locks (
    hash bytea PRIMARY KEY,
    claim uuid NOT NULL UNIQUE,
    lease_ms bigint NOT NULL
);

CREATE TABLE {schema}.documents (
    hash bytea PRIMARY KEY,
    key text COLLATE "C" NOT NULL,
    version bigint GENERATED ALWAYS AS IDENTITY,
    body text NOT NULL
);
CREATE INDEX documents_by_key ON {schema}.documents (left(key, 200));
