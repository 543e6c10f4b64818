-- A space is a tenant's documents or a user's memories. A document that is replaced gets a new key.

CREATE TABLE {schema}.index_setup (
    one boolean PRIMARY KEY DEFAULT true CHECK (one),
    body text NOT NULL
);

CREATE TABLE {schema}.index_documents (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Of the space and the id, which may be too long for an index.
    hash bytea NOT NULL UNIQUE,
    space text COLLATE "C" NOT NULL,
    folder text,
    fields jsonb NOT NULL,
    info text NOT NULL,
    -- How many passages it has, and how many terms in them.
    passages integer NOT NULL,
    length bigint NOT NULL
);
CREATE INDEX index_documents_by_space ON {schema}.index_documents (space);

CREATE TABLE {schema}.index_passages (
    document bigint REFERENCES {schema}.index_documents ON DELETE CASCADE,
    place integer,
    line bigint NOT NULL,
    heading text NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (document, place)
);

-- Postgres's own ranking does not know how rare a word is, so BM25 is computed from these.
CREATE TABLE {schema}.index_terms (
    document bigint REFERENCES {schema}.index_documents ON DELETE CASCADE,
    place integer,
    length integer NOT NULL,
    -- How often the passage has each of its terms. Its space is a key too, which no term can be.
    counts jsonb NOT NULL,
    PRIMARY KEY (document, place)
);
-- Every search reads the whole pending list.
CREATE INDEX index_terms_by_term ON {schema}.index_terms USING gin (counts) WITH (gin_pending_list_limit = 1024);
