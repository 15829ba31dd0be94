-- Recent calls over HTTP, by a digest of their JSON-RPC id, so that any replica can act on a cancellation.
-- Clients of one agent may use the same id, so each answer has a row, beside that of the latest cancellation.
CREATE TABLE calls (
    account BIGINT NOT NULL,
    agent TEXT NOT NULL,
    id BYTEA NOT NULL,
    -- The purchase whose goods answered the call. It is empty for a cancellation.
    payment TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (account, agent, id, payment)
) /* WITHOUT ROWID */;
