-- One-time links and the sign-ins of browsers, by `kind`. Only the SHA-256 of each secret is kept.
CREATE TABLE sign_ins (
    digest BYTEA PRIMARY KEY,
    kind TEXT NOT NULL,
    account BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE INDEX sign_ins_by_account ON sign_ins (account, expires_at);

-- `hash` is an Argon2 PHC string. `tries` counts the guesses since `tries_since`.
CREATE TABLE passphrases (
    account BIGINT PRIMARY KEY,
    hash TEXT NOT NULL,
    tries BIGINT NOT NULL,
    tries_since BIGINT NOT NULL
);

-- The generations of the recovery phrase that the owner has written down.
CREATE TABLE backups (
    account BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    PRIMARY KEY (account, generation)
);
