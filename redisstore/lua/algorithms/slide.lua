-- Brings the sliding counter that load.lua unpacked up to now. Defines used and previous,
-- the counts of this window and the last, and timeLeft in this one.

local used, previous = figure1, figure2
if expiry <= now then
  expiry = now - now % period + 2 * period
  used, previous = 0, 0
elseif now >= expiry - period then
  expiry = expiry + period
  used, previous = 0, used
end
local timeLeft = expiry - period - now
