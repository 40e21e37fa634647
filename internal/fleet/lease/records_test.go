package lease_test

import (
	"testing"
	"time"

	"github.com/mete/mete"
)

func TestALeaseReportsUsageWithoutItsBlock(t *testing.T) {
	withRig(t, roomy, func(r *rig) {
		if _, _, err := r.leases.Grant(r.Context(), mete.Grant{Key: r.charge.Key, Limit: roomy, Units: 7}); err != nil {
			r.Fatal(err)
		}
		admitted := r.flood(2000)
		if d := r.take(); d.Used != admitted+1 || d.Granted != 7 {
			r.Errorf("got %+v, want %d used and 7 granted", d, admitted+1)
		}
	})
}

func TestAGrantEndsARememberedRefusal(t *testing.T) {
	small := mete.FixedWindow(5, time.Hour)
	withRig(t, small, func(r *rig) {
		r.flood(20)
		if _, _, err := r.leases.Grant(r.Context(), mete.Grant{Key: r.charge.Key, Limit: small, Units: 3}); err != nil {
			r.Fatal(err)
		}
		if admitted := r.flood(20); admitted != 3 {
			r.Errorf("%d admitted, want 3", admitted)
		}
	})
}
