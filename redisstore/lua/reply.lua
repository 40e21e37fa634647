-- Adds the answer to the reply. wire.go describes the bytes.

answered = answered + 1
answers[answered] =
  pack('<Bddddd', outcome, room > 0 and room or 0, wait, moreAfter, resetAfter, change > 0 and receipt or 0)
if extra > 0 then answers[answered] = pack('<Bd', EXTRA, extra) .. answers[answered] end
