CREATE TABLE writlet_counters (
    name       text COLLATE "C" PRIMARY KEY,
    value      bigint NOT NULL CHECK (value >= 0),
    kept_until timestamptz NOT NULL -- 'infinity' for ever
);

CREATE INDEX ON writlet_counters (kept_until);

-- writlet_add applies all the charges and returns '', or applies none and returns
-- the counter that would pass its limit. Times to keep are in microseconds.
--
-- It runs on the server so that no lock is held while a client thinks or dies.
CREATE FUNCTION writlet_add(names text[], amounts bigint[], limits bigint[], keeps bigint[])
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    charge record;
    used   bigint;
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;

    -- Every caller locks its rows in one order, so none can deadlock.
    FOR charge IN
        SELECT * FROM unnest(names, amounts, limits, keeps) AS c (name, amount, most, keep) ORDER BY c.name COLLATE "C"
    LOOP
        INSERT INTO writlet_counters AS c VALUES (charge.name, 0, '-infinity')
        ON CONFLICT (name) DO UPDATE SET value = CASE WHEN c.kept_until < clock_timestamp() THEN 0 ELSE c.value END
        RETURNING c.value INTO used;

        IF charge.amount > 0 AND charge.amount > greatest(0, charge.most) - used THEN
            RAISE SQLSTATE 'WL001';
        END IF;

        UPDATE writlet_counters SET
            value = greatest(0, used + charge.amount),
            kept_until = greatest(kept_until,
                CASE WHEN charge.keep = 0 THEN 'infinity' ELSE clock_timestamp() + charge.keep * interval '1 microsecond' END)
        WHERE name = charge.name;
    END LOOP;

    -- Each call may drop more rows than it adds. This comes last and waits for
    -- no lock, so it cannot deadlock either.
    DELETE FROM writlet_counters WHERE name = ANY (ARRAY(
        SELECT name FROM writlet_counters WHERE kept_until < now()
        ORDER BY kept_until LIMIT 16 + 2 * cardinality(names) FOR UPDATE SKIP LOCKED
    ));
    RETURN '';
EXCEPTION WHEN SQLSTATE 'WL001' THEN
    RETURN charge.name; -- with all the above undone
END
$$;
