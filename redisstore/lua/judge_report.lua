-- Gives its verdict to a report that a fixed window has been charged in one step: the
-- figures show what the window had left before.
local hadNone = room + amount < 1
if outcome == ALLOWED and hadNone then outcome, wait = LIMITED, moreAfter end
