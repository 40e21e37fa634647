-- Adds the answer to the reply. wire.go describes the bytes.
answered = answered + 1
answers[answered] = pack('<Bddddddd', outcome,
  room > 0 and room or 0, inUse, granted, wait, moreAfter, resetAfter, change > 0 and receipt or 0)
