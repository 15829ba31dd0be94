-- What permitted a payment's latest signature. Earlier formats erased `approved_at` when spending was turned off,
-- so an uncapped payment without it was approved if its payer is one of the account's own addresses.
ALTER TABLE payments ADD COLUMN authority TEXT NOT NULL DEFAULT 'caps';
ALTER TABLE payments ADD COLUMN approval_expires_at BIGINT;
UPDATE payments SET authority = CASE
    WHEN approved_at IS NOT NULL OR scheme = 'transfer'
        OR payer IN (SELECT payer FROM payments WHERE capped = 1 OR approved_at IS NOT NULL) THEN 'approval'
    ELSE 'owners_wallet'
END WHERE capped = 0;
UPDATE payments SET approval_expires_at = approved_at + 86400000 WHERE approved_at IS NOT NULL;
ALTER TABLE payments DROP COLUMN capped;
CREATE INDEX payments_uncapped ON payments (account, signed_at) WHERE authority <> 'caps';

-- `transaction_id` is what the chain shows, and `claimed_transaction` what the seller reports.
ALTER TABLE payments ADD COLUMN claimed_transaction TEXT;
UPDATE payments SET claimed_transaction = transaction_id WHERE evidence <> 'final';
UPDATE payments SET transaction_id = NULL WHERE evidence = 'unverified';

-- Transactions that farthing broadcasts, stored before their first broadcast. `max_fee` is in the smallest unit of the
-- network's coin, and `expires_at` in the chain's time.
CREATE TABLE outbox (
    account BIGINT NOT NULL,
    network TEXT NOT NULL,
    sender TEXT NOT NULL,
    transaction_id TEXT NOT NULL,
    payment TEXT NOT NULL,
    nonce BIGINT,
    raw BYTEA NOT NULL,
    amount BIGINT NOT NULL,
    max_fee BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (account, network, sender, transaction_id),
    UNIQUE (account, network, sender, nonce)
);

-- The session that a purchase is for, so that whichever call returns its response also opens the session.
CREATE TABLE session_orders (
    account BIGINT NOT NULL,
    payment TEXT NOT NULL,
    encrypted_endpoint BYTEA NOT NULL,
    scope TEXT,
    ttl_seconds BIGINT,
    label TEXT,
    PRIMARY KEY (account, payment)
);

-- An answer is incomplete while it is being downloaded.
ALTER TABLE answers ADD COLUMN is_complete BIGINT NOT NULL DEFAULT 1;
CREATE INDEX answers_free ON answers (account, id, size) WHERE expires_at IS NOT NULL AND is_complete = 1;

-- `served_by` now names one transfer within a transaction: the payer, recipient, amount and an ordinal follow the hash.
UPDATE intents SET served_by = served_by || ' ' || payer || ' ' || recipient || ' ' || CAST(amount AS TEXT) || ' 0'
    WHERE served_by IS NOT NULL;
