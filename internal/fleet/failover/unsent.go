package failover

import (
	"context"
	"encoding/binary"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/loss"
)

// unsent is what a stopping node hands to its successor; see docs/reference/state.md.
type unsent struct {
	Format int           `json:"format"`
	Usage  []unsentUsage `json:"usage"`
	Bans   []unsentBan   `json:"bans"`
}

type unsentUsage struct {
	Key   []byte    `json:"key"`
	Limit []byte    `json:"limit"`
	Units int64     `json:"units"`
	Until time.Time `json:"until"`
	Book  []byte    `json:"book,omitempty"`
	Text  []byte    `json:"text,omitempty"`
}

type unsentBan struct {
	Key   []byte    `json:"key"`
	Until time.Time `json:"until"`
}

const unsentFormat = 2

// longestBan is the most that a store takes. A saved ban can seem longer, if the
// clock was set back since.
const longestBan = 400 * 24 * time.Hour

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errClosed  = errors.New("the store was closed before the usage of an outage was written back or saved")
)

// drain writes back what it can in one timeout, and withdraws the rest.
// The caller holds ledger.writing.
func (s *Store) drain() (debts []debt, bans map[mete.Key]time.Time) {
	ctx, cancel := context.WithTimeout(context.Background(), s.Timeout)
	defer cancel()
	s.writeWhere(ctx, func(key mete.Key) bool {
		b := &s.breakers[s.Shard(key)]
		return b.outage.Load() == nil && b.failures.Load() == 0
	})
	for _, a := range s.ledger.accountsWhere(func(mete.Key) bool { return true }) {
		owed := s.ledger.withdraw(ctx, a)
		if s.stillCounts(owed) {
			debts = append(debts, owed)
		}
	}
	return debts, s.bans.current()
}

// abandon counts what the remote will now never hear of.
func (s *Store) abandon() {
	s.ledger.writing.Lock()
	defer s.ledger.writing.Unlock()
	debts, bans := s.drain()
	var units, refunds int64
	for _, owed := range debts {
		units = min(units+max(owed.units, 0), mete.MaxUnits)
		refunds = min(refunds+max(-owed.units, 0), mete.MaxUnits)
	}
	s.Lost.Add(loss.NotRefunded, refunds, errClosed)
	s.Lost.Add(loss.NotWrittenBack, units, errClosed)
	if len(bans) > 0 {
		s.Log.Warn("bans from an outage are lost", "bans", len(bans), "cause", errClosed)
	}
}

// SaveUnsent moves the usage and bans that the remote cannot be given now to w.
// It writes nothing if there are none, and keeps them if it fails.
func (s *Store) SaveUnsent(w io.Writer) error {
	s.ledger.writing.Lock()
	defer s.ledger.writing.Unlock()
	debts, bans := s.drain()
	if len(debts) == 0 && len(bans) == 0 {
		return nil
	}
	if err := writeUnsent(w, debts, bans); err != nil {
		for _, owed := range debts {
			s.putBack(context.Background(), owed)
		}
		return err
	}
	for key := range bans {
		s.bans.lift(key)
	}
	return nil
}

func writeUnsent(w io.Writer, debts []debt, bans map[mete.Key]time.Time) error {
	saved := unsent{Format: unsentFormat}
	for _, owed := range debts {
		limit, err := owed.limit.AppendBinary(nil)
		if err != nil {
			return err
		}
		usage := unsentUsage{
			Key: bytesOf(owed.key), Limit: limit, Units: owed.units, Until: owed.until.UTC(),
			Book: []byte(owed.label.Book), Text: []byte(owed.label.Text),
		}
		saved.Usage = append(saved.Usage, usage)
	}
	for key, until := range bans {
		saved.Bans = append(saved.Bans, unsentBan{Key: bytesOf(key), Until: until.UTC()})
	}
	text, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	_, err = w.Write(binary.BigEndian.AppendUint32(text, crc32.Checksum(text, castagnoli)))
	return err
}

func bytesOf(key mete.Key) []byte {
	b, _ := key.AppendBinary(nil) // it never fails
	return b
}

// RestoreUnsent takes on what SaveUnsent wrote, as if this node had counted it.
func (s *Store) RestoreUnsent(r io.Reader) error {
	saved, err := readUnsent(r)
	if err != nil {
		return err
	}
	for _, usage := range saved.Usage {
		if err := s.restoreUsage(usage); err != nil {
			lose(s.Lost, usage.Units, err)
		}
	}
	for _, ban := range saved.Bans {
		var key mete.Key
		if err := key.UnmarshalBinary(ban.Key); err != nil {
			return fmt.Errorf("%w: %w", mete.ErrDamaged, err)
		}
		s.bans.start(key, min(time.Until(ban.Until), longestBan), false)
	}
	return nil
}

func readUnsent(r io.Reader) (saved unsent, err error) {
	all, err := io.ReadAll(r)
	if err != nil || len(all) == 0 {
		return saved, err
	}
	end := len(all) - crc32.Size
	if end < 0 || crc32.Checksum(all[:end], castagnoli) != binary.BigEndian.Uint32(all[end:]) {
		return saved, fmt.Errorf("%w: the checksum of the unsent usage is wrong", mete.ErrDamaged)
	}
	err = json.Unmarshal(all[:end], &saved)
	switch {
	case saved.Format > unsentFormat:
		return saved, fmt.Errorf("%w: the unsent usage is from a later version of mete", errors.ErrUnsupported)
	case err != nil:
		return saved, fmt.Errorf("%w: %w", mete.ErrDamaged, err)
	}
	return saved, nil
}

func (s *Store) restoreUsage(usage unsentUsage) error {
	owed := debt{units: min(max(usage.Units, -mete.MaxUnits), mete.MaxUnits), until: usage.Until}
	owed.label = mete.Label{Book: string(usage.Book), Text: string(usage.Text)}
	if err := errors.Join(owed.key.UnmarshalBinary(usage.Key), owed.limit.UnmarshalBinary(usage.Limit)); err != nil {
		return err
	}
	if !s.stillCounts(owed) {
		return nil
	}
	strayLabel := owed.label.Book != "" && owed.limit.Calendar() == 0
	strayRefund := owed.units < 0 && !isWindow(&owed.limit)
	if strayLabel || strayRefund {
		return fmt.Errorf("%w: the unsent usage does not fit its limit", mete.ErrDamaged)
	}
	usesShare := owed.units > 0 && s.timeLeft(owed) > s.Timeout
	if !usesShare {
		owed.end = owed.until.UnixMicro()
		s.putBack(context.Background(), owed)
		return nil
	}
	owed.units = min(owed.units, mostUsed(&owed.limit, s.timeLeft(owed).Microseconds()))
	restored := s.amendShare(context.Background(), owed.amendment())
	if !restored.Allowed() {
		return errLedgerFull
	}
	return nil
}
