-- Adds the answer to the reply, with the marks that only some operations have.

local outcome = outcome -- request_end.lua needs it unmarked
if unrecorded then outcome, unrecorded = outcome + UNRECORDED, false end
--include answer
if extra > 0 then answers[answered] = pack('<Bd', EXTRA, extra) .. answers[answered] end
