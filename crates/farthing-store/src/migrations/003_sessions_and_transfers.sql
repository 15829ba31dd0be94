CREATE TABLE sessions (
    account BIGINT NOT NULL,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    payment TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    scope TEXT NOT NULL,
    label TEXT,
    created_at BIGINT NOT NULL,
    -- 0 once the session has been ended.
    expires_at BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    transaction_id TEXT NOT NULL,
    sealed_token BYTEA NOT NULL,
    PRIMARY KEY (account, id)
);

CREATE INDEX sessions_by_origin ON sessions (account, agent, origin, expires_at);
CREATE INDEX sessions_live ON sessions (account, expires_at);

-- Transfers that the user signs.
CREATE TABLE intents (
    account BIGINT NOT NULL,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    request_key TEXT NOT NULL,
    network TEXT NOT NULL,
    payer TEXT NOT NULL,
    recipient TEXT NOT NULL,
    amount BIGINT NOT NULL,
    purpose TEXT NOT NULL,
    after_block BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    state TEXT NOT NULL,
    transaction_hash TEXT,
    block_number BIGINT,
    signing_since BIGINT,
    check_at BIGINT,
    -- The workspace, network and hash of its final transaction, which serves no other intent.
    served_by TEXT UNIQUE,
    PRIMARY KEY (account, id),
    UNIQUE (account, agent, request_key)
);

CREATE INDEX intents_by_time ON intents (account, created_at);
CREATE INDEX intents_due ON intents (network, check_at) WHERE check_at IS NOT NULL;
