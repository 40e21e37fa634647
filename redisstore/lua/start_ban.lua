-- Bans the operation's key for banSpan.
ban.left, ban.receipt, ban.cost, ban.refundable = banSpan, 0, 0, 0
writeRecord(banKey, ban, banSpan)
