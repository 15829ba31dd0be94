-- The agents that call over HTTP. A row is never deleted, so that no name ever passes to another agent.
CREATE TABLE agents (
    account BIGINT NOT NULL,
    name TEXT NOT NULL,
    -- The SHA-256 of an OAuth client's id. A personal bearer has none.
    client BYTEA,
    scopes TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    last_used_at BIGINT,
    revoked_at BIGINT,
    PRIMARY KEY (account, name)
);

CREATE UNIQUE INDEX agents_by_client ON agents (account, client) WHERE client IS NOT NULL;

-- Bearers, and OAuth's codes, access tokens and refresh tokens, each as its SHA-256.
CREATE TABLE tokens (
    digest BYTEA PRIMARY KEY,
    kind TEXT NOT NULL,
    account BIGINT NOT NULL,
    agent TEXT NOT NULL,
    -- The digest of the token that began the line: all that come of one consent share it.
    family BYTEA NOT NULL,
    scopes TEXT NOT NULL,
    resource TEXT,
    challenge TEXT,
    redirect_uri TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    used_at BIGINT
);

CREATE INDEX tokens_by_agent ON tokens (account, agent);
CREATE INDEX tokens_by_family ON tokens (family, created_at);

-- Client ID metadata documents, kept briefly for the owner who is deciding on them.
CREATE TABLE client_documents (
    account BIGINT NOT NULL,
    client BYTEA NOT NULL,
    document BYTEA NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (account, client)
);
