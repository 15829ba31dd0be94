-- Times are milliseconds since the epoch, amounts are millionths of a dollar, and flags are 0 or 1.
-- Ids begin with their time, so their order is the order of creation.
-- An empty `agent` stands for the whole account.

CREATE TABLE accounts (
    id BIGINT PRIMARY KEY,
    workspace TEXT NOT NULL,
    name TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (workspace, name)
);

-- The highest generation is in use. Earlier ones stay, since they may still hold money.
CREATE TABLE phrases (
    account BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    sealed BYTEA NOT NULL,
    PRIMARY KEY (account, generation)
);

CREATE TABLE limits (
    account BIGINT NOT NULL,
    agent TEXT NOT NULL,
    spend BIGINT,
    per_call BIGINT,
    per_hour BIGINT,
    per_day BIGINT,
    PRIMARY KEY (account, agent)
) /* WITHOUT ROWID */;

CREATE TABLE payments (
    account BIGINT NOT NULL,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    fingerprint BYTEA NOT NULL,
    turn BIGINT NOT NULL,
    method TEXT NOT NULL,
    resource TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    request_key TEXT,
    network TEXT NOT NULL,
    scheme TEXT NOT NULL,
    pay_to TEXT NOT NULL,
    amount BIGINT NOT NULL,
    payer TEXT NOT NULL,
    state TEXT NOT NULL,
    evidence TEXT NOT NULL,
    reason TEXT,
    explanation TEXT,
    capped BIGINT NOT NULL,
    approved_at BIGINT,
    slot BYTEA,
    claim TEXT,
    expires_at BIGINT,
    signings BIGINT NOT NULL,
    signed_at BIGINT,
    settled_at BIGINT,
    transaction_id TEXT,
    status BIGINT,
    seller_message TEXT,
    answer TEXT,
    collected BIGINT NOT NULL,
    leased_until BIGINT,
    ended_at BIGINT,
    check_at BIGINT,
    -- The request and the signed payment, encrypted, for as long as they may have to be sent.
    envelope BYTEA,
    PRIMARY KEY (account, id)
);

CREATE UNIQUE INDEX payments_by_request ON payments (account, agent, fingerprint, turn);
CREATE UNIQUE INDEX payments_by_key ON payments (account, agent, request_key) WHERE request_key IS NOT NULL;
CREATE UNIQUE INDEX payments_by_slot ON payments (slot) WHERE slot IS NOT NULL;
CREATE INDEX payments_by_agent ON payments (account, agent, id);
CREATE INDEX payments_unsettled ON payments (account, state, id) WHERE state <> 'settled';
CREATE INDEX payments_unfinished ON payments (account, id)
    WHERE answer IS NULL AND (state = 'pending' OR (state = 'settled' AND scheme <> 'transfer'));
CREATE INDEX payments_due ON payments (network, check_at, id) WHERE check_at IS NOT NULL;

-- The sum of the holds dated in each second, minute and hour, so that no window is added up payment by payment.
CREATE TABLE spending (
    account BIGINT NOT NULL,
    agent TEXT NOT NULL,
    testnet BIGINT NOT NULL,
    span_seconds BIGINT NOT NULL,
    first_second BIGINT NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (account, agent, testnet, span_seconds, first_second)
) /* WITHOUT ROWID */;

-- An answer's first part is in `head`. Bought answers have no expiry.
CREATE TABLE answers (
    account BIGINT NOT NULL,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    resource TEXT NOT NULL,
    status BIGINT NOT NULL,
    content_type TEXT,
    size BIGINT NOT NULL,
    expires_at BIGINT,
    head BYTEA NOT NULL,
    PRIMARY KEY (account, id)
);

CREATE INDEX answers_expiring ON answers (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE answer_parts (
    answer TEXT NOT NULL,
    part BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (answer, part)
);

-- Settled payments, added up by `kind`: each day (its number since the epoch), seller (an origin) and service (a URL
-- without its query), and each buyer (an agent, a kind of chain and a service).
CREATE TABLE totals (
    account BIGINT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    testnet BIGINT NOT NULL,
    paid BIGINT NOT NULL,
    undelivered BIGINT NOT NULL,
    spent BIGINT NOT NULL,
    PRIMARY KEY (account, kind, name, testnet)
) /* WITHOUT ROWID */;
