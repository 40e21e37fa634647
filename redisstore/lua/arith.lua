-- Lua's numbers are doubles, exact up to 2^53. Every stored figure is below
-- that, but a count times a time is not.

-- muldiv returns the quotient and remainder of a * b / divisor, exactly. A quotient
-- past 2^52, which is more than any usage or wait, comes back as 2^52.
local function muldiv(a, b, divisor)
  local product = a * b
  if product < 2^52 then
    local remainder = product % divisor
    return (product - remainder) / divisor, remainder
  end
  local quotient = product / divisor
  if quotient >= 2^52 then return 2^52, 0 end
  quotient = quotient - quotient % 1 -- off by two at most

  -- roundingError returns what rounding took from x * y. It splits each factor
  -- into halves whose products are exact (Dekker, 1971).
  local function roundingError(x, y)
    local xScaled, yScaled = x * (2^27 + 1), y * (2^27 + 1)
    local xHigh, yHigh = xScaled - (xScaled - x), yScaled - (yScaled - y)
    local xLow, yLow = x - xHigh, y - yHigh
    return ((xHigh * yHigh - x * y) + xHigh * yLow + xLow * yHigh) + xLow * yLow
  end
  local excess = (product - quotient * divisor) + (roundingError(a, b) - roundingError(quotient, divisor))
  local remainder = excess % divisor
  return quotient + (excess - remainder) / divisor, remainder
end

-- steadyDrainTime is how long whole + part/period units take to drain at count/period.
local function steadyDrainTime(whole, part, count, period)
  if whole < 0 then return 0 end
  local time, parts = 0, whole * period
  if parts >= 2^51 then time, parts = muldiv(whole, period, count) end -- a call is dear, and seldom needed
  local rest = parts + part + count - 1 -- so that the division rounds up
  time = time + (rest - rest % count) / count
  if time > MAX_WAIT then return MAX_WAIT end
  return time
end
