-- Adds the answer to the reply. wire.go describes the bytes.

local mark = 0
if unrecorded then mark, unrecorded = UNRECORDED, false end
answered = answered + 1
answers[answered] = pack('<Bddddddd', outcome + mark,
  room > 0 and room or 0, inUse, granted, wait, moreAfter, resetAfter, change > 0 and receipt or 0)
if extra > 0 then answers[answered] = pack('<Bd', EXTRA, extra) .. answers[answered] end
