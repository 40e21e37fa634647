-- Packs the state that load.lua unpacked into the batch's copy of key. Defines
-- ttlEnd, which is a time or DELETE, and ttlStands: whether it ended there already.
--
-- The expiry in the value decides, and the TTL only frees memory. Moving it triples
-- the cost of a write, so it is rounded up to 2^grain steps: one step, or for an
-- expiry that creeps forward, about as many as the state has to live.

local ttlEnd, ttlStands = DELETE, false
if expiry <= now then
  values[key], ttls[key] = false, DELETE
else
  local unit = TTL_STEP * 2^grain
  ttlEnd = oldExpiry - oldExpiry % unit + unit
  ttlStands = value and expiry < ttlEnd and expiry >= ttlEnd - unit
  if not ttlStands then
    local life = expiry - now
    local creeps = expiry > oldExpiry and expiry - oldExpiry < oldExpiry - now
    grain = 0
    if creeps and life > TTL_STEP then
      local _, exponent = math.frexp(life / TTL_STEP)
      grain = exponent - 1
    end
    unit = TTL_STEP * 2^grain
    ttlEnd = expiry - expiry % unit + unit
    ttls[key] = ttlEnd
  elseif not ttls[key] then
    ttls[key] = KEEP_TTL
  end
  local checksum = (grain + expiry + now + figure1 + figure2 + figure3 + figure4 + figure5) % CHECKSUM_MODULUS
  values[key] = pack(format, checksum, grain, expiry, now, figure1, figure2, figure3, figure4, figure5)
end
