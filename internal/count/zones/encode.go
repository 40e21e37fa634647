package zones

import (
	"strconv"
	"strings"
	"time"
)

// beforeOffset is in the name of no zone that can be loaded.
const beforeOffset = "\x00"

// Encode returns the text from which [Decode] makes the zone again. That is its name,
// and the offset too for a fixed zone that the name would not find.
func Encode(zone *time.Location) string {
	name := zone.String()
	offset, isFixed := fixedOffset(zone)
	if !isFixed || namesOffset(name, offset) {
		return name
	}
	return name + beforeOffset + strconv.Itoa(offset)
}

// Decode reads what [Encode] wrote.
func Decode(text string) (*time.Location, error) {
	name, seconds, isFixed := strings.CutLast(text, beforeOffset)
	if !isFixed {
		return Load(text)
	}
	offset, err := strconv.ParseInt(seconds, 10, 32)
	if err != nil {
		return nil, err
	}
	return time.FixedZone(name, int(offset)), nil
}

// namesOffset reports whether the name finds a fixed zone of that name and offset.
func namesOffset(name string, offset int) bool {
	zone, err := Load(name)
	if err != nil {
		return false
	}
	found, isFixed := fixedOffset(zone)
	return isFixed && found == offset && zone.String() == name
}

func fixedOffset(zone *time.Location) (seconds int, isFixed bool) {
	t := time.Unix(0, 0).In(zone)
	start, end := t.ZoneBounds()
	_, seconds = t.Zone()
	return seconds, start.IsZero() && end.IsZero()
}

// CanEncode reports whether [Decode] can read what [Encode] writes for the zone.
func CanEncode(zone *time.Location) bool {
	if _, isFixed := fixedOffset(zone); isFixed {
		return true
	}
	_, err := Load(zone.String())
	return err == nil && zone.String() != "" // which Load takes for UTC
}
