-- How far the reading of each catalogue has come. A row appears with the first search.
CREATE TABLE catalogues (
    -- A digest of its URL, which may hold credentials.
    id BIGINT PRIMARY KEY,
    -- Drawn at random whenever search indexes should be built again.
    revision BIGINT NOT NULL,
    is_loaded BIGINT NOT NULL,
    -- A pass reads every page once. It has ended when `next_offset` is back at zero.
    pass_began_at BIGINT NOT NULL,
    next_offset BIGINT NOT NULL,
    -- When it may next be claimed: the end of the lease while there is a holder.
    due_at BIGINT NOT NULL,
    holder BIGINT,
    claimed_at BIGINT NOT NULL,
    advanced_at BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    problem TEXT
);

CREATE TABLE listings (
    -- A digest of the URL and tool name, so it is the same in every catalogue.
    service BIGINT NOT NULL,
    catalogue BIGINT NOT NULL,
    -- The start of the last pass that saw it.
    seen_at BIGINT NOT NULL,
    listing TEXT NOT NULL,
    PRIMARY KEY (service, catalogue)
);

CREATE INDEX listings_by_age ON listings (catalogue, seen_at);
