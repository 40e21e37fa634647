package node

import (
	"bytes"
	"context"
	"errors"
	"os"
)

// handOver takes from Redis's store what an outage kept it from writing, and opens
// the state file for that if need be. Without a file, the store reports the loss.
func (k *stateKeeper) handOver() ([]byte, error) {
	if k.node.redis == nil || k.file == nil && !k.mayHaveDefaultFile() {
		return nil, nil
	}
	var unsent bytes.Buffer
	if err := k.node.redis.SaveUnsent(&unsent); err != nil {
		return nil, err
	}
	if unsent.Len() == 0 || k.file != nil {
		return unsent.Bytes(), nil
	}
	if err := k.open(context.Background()); err != nil {
		// The store takes it back, to count it as lost.
		return nil, errors.Join(err, k.node.redis.RestoreUnsent(&unsent))
	}
	// The file may have held an earlier run's, which open gave to the store.
	if err := k.node.redis.RestoreUnsent(&unsent); err != nil {
		return nil, err
	}
	return k.handOver()
}

// takeOver gives Redis's store what the last run could not write.
func (k *stateKeeper) takeOver() {
	unsent := k.file.TakeTrailer()
	if len(unsent) == 0 {
		return
	}
	err := errors.New("the store is no longer Redis")
	if k.node.redis != nil {
		err = k.node.redis.RestoreUnsent(bytes.NewReader(unsent))
	}
	if err != nil {
		k.node.log.Error("the usage of an outage is lost", "file", k.path, "error", err)
		return
	}
	k.node.log.Info("restored the usage of an outage, to write it back", "file", k.path)
}

func (k *stateKeeper) mayHaveDefaultFile() bool {
	return k.node.config.StateFile == "" && !k.address.AnyPort()
}

// defaultFileExists finds the file of a run that stopped during an outage.
func (k *stateKeeper) defaultFileExists() bool {
	path, err := k.node.config.statePath(k.bound.String())
	if err != nil { // there is no folder for one
		return false
	}
	_, err = os.Stat(path)
	return err == nil
}
