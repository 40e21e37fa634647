-- Packs the changed figures of a window that load.lua unpacked, and leaves its TTL alone.
local checksum = (grain + expiry + now + figure1 + figure2 + figure3 + figure4) % CHECKSUM_MODULUS
values[key] = pack(STATE, checksum, grain, expiry, now, figure1, figure2, figure3, figure4)
ttls[key] = ttls[key] or KEEP_TTL
