// Package identity keeps a replica logged in. It saves the device's identity in
// the replica's state Secret, and asks the operator for a key when that is dead.
package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"tailscale.com/kube/kubetypes"

	"github.com/coredns-ts/coredns-ts/internal/forward/fault"
	"github.com/coredns-ts/coredns-ts/internal/forward/member"
	"github.com/coredns-ts/coredns-ts/internal/forward/watch"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// A Pod names a replica.
type Pod struct{ Namespace, Name, UID string }

// Status is what a Keeper last saw.
type Status struct {
	// Node is nil until there is something to log in with.
	Node    *member.Node
	Problem error
	At      time.Time
}

// A Keeper runs one member.Node at a time.
type Keeper struct {
	api     corev1client.CoreV1Interface
	pod     Pod
	config  member.Config
	changed func(devices ...string)
	wake    watch.Signal
	secret  stateSecret
	key     atomic.Pointer[string]
	status  atomic.Pointer[Status]

	// The rest belongs to Run.
	node  *member.Node
	store *store
	// trying is the auth key with which node is logging in, until that has worked.
	trying string
	// failed is the last auth key that was refused.
	failed string
	// logins keeps a control server that drops each new device from getting a stream of them.
	logins *rate.Limiter
}

// NewKeeper returns a Keeper that calls changed as member.Start does, and when its Status changes.
func NewKeeper(api corev1client.CoreV1Interface, pod Pod, config member.Config, changed func(devices ...string)) *Keeper {
	k := &Keeper{
		api: api, pod: pod, config: config, changed: changed, wake: watch.NewSignal(),
		secret: stateSecret{secrets: api.Secrets(pod.Namespace), name: pod.Name, log: config.Log, differs: watch.NewSignal()},
		logins: rate.NewLimiter(rate.Every(30*time.Second), 5),
	}
	k.key.Store(new(""))
	k.status.Store(&Status{Problem: fault.New(fault.Starting, "waiting to read Secret %s/%s", pod.Namespace, pod.Name)})
	return k
}

// Status never blocks.
func (k *Keeper) Status() Status { return *k.status.Load() }

// Node returns the node if it can dial, and otherwise says why not.
func (k *Keeper) Node() (*member.Node, error) {
	status := k.Status()
	if status.Node == nil || !status.Node.Usable() {
		return nil, fault.New(fault.NotLoggedIn, "the gateway is not on the tailnet: %v", status.Problem)
	}
	return status.Node, nil
}

// Run returns when ctx ends, or if tsnet cannot start.
func (k *Keeper) Run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	watch.Secret(ctx, k.api.RESTClient(), k.pod.Namespace, gatewayroute.KeySecretName(k.pod.Name), func(data map[string][]byte) {
		k.key.Store(new(strings.TrimSpace(string(data[gatewayroute.KeyAuthKey]))))
		k.wake.Raise()
	})
	watch.Secret(ctx, k.api.RESTClient(), k.pod.Namespace, k.pod.Name, k.secret.observe)
	if !cache.WaitForCacheSync(ctx.Done(), func() bool { return k.secret.data() != nil }) {
		return nil
	}
	go k.secret.differs.Loop(ctx, 200*time.Millisecond, retryPeriod, func() { k.secret.write(ctx) })

	stored := k.secret.data()
	k.failed = string(stored[kubetypes.KeyReissueAuthkey])
	if saved := newStore(stored, k.wake.Raise); saved.hasIdentity() {
		if err := k.start(saved, ""); err != nil {
			return err
		}
	}
	var failure error
	k.wake.Loop(ctx, 20*time.Millisecond, 250*time.Millisecond, func() {
		if failure = k.step(); failure != nil {
			stop(failure)
		}
	})
	return errors.Join(failure, k.close())
}

func (k *Keeper) step() error {
	now := member.Condition{Problem: fault.New(fault.WaitingForAuthKey,
		"there is no auth key in Secret %s/%s yet; the TailnetGateway's conditions say why", k.pod.Namespace, gatewayroute.KeySecretName(k.pod.Name))}
	if k.node != nil {
		now = k.node.Condition()
	}
	working := !now.Dead && now.ID != "" && k.store.hasIdentity()
	switch {
	case working:
		k.trying, k.failed = "", ""
		k.secret.want(k.identity(now))
	case now.Dead:
		if k.trying != "" {
			k.failed = k.trying
		}
		// The old identity stays until a new one works, in case the key is no good either.
		k.secret.want(wish{data: map[string][]byte{kubetypes.KeyReissueAuthkey: []byte(k.failed), kubetypes.KeyPodUID: []byte(k.pod.UID)}})
	}
	k.publish(now.Problem)

	needsKey := k.node == nil || now.Dead || k.trying != ""
	if key := *k.key.Load(); needsKey && key != "" && key != k.trying && k.logins.Allow() {
		k.config.Log.Info("Logging in as a new device", "hostname", k.config.Hostname)
		k.secret.want(wish{})
		if err := errors.Join(k.close(), os.RemoveAll(k.config.Dir)); err != nil {
			return err
		}
		return k.start(newStore(nil, k.wake.Raise), key)
	}
	return nil
}

func (k *Keeper) identity(now member.Condition) wish {
	data := k.store.snapshot()
	data[kubetypes.KeyDeviceID] = []byte(now.ID)
	data[kubetypes.KeyDeviceFQDN] = []byte(now.Name)
	data[kubetypes.KeyDeviceIPs], _ = json.Marshal(now.Addresses) // Addresses always encode.
	data[kubetypes.KeyPodUID] = []byte(k.pod.UID)
	return wish{data: data, whole: true}
}

func (k *Keeper) publish(problem error) {
	last := k.status.Swap(&Status{Node: k.node, Problem: problem, At: time.Now()})
	if last.Node == k.node && fmt.Sprint(last.Problem) == fmt.Sprint(problem) {
		return
	}
	switch reason := fault.ReasonOf(problem); reason {
	case "":
		k.config.Log.Info("On the tailnet", "hostname", k.config.Hostname)
	case fault.Starting, fault.WaitingForAuthKey:
		k.config.Log.Info("Not on the tailnet yet", "reason", reason, "message", problem)
	default:
		k.config.Log.Error("The device has a problem", "reason", reason, "message", problem, "lastControlError", k.node.LastControlError())
	}
	k.changed()
}

func (k *Keeper) start(state *store, authKey string) (err error) {
	k.store, k.trying = state, authKey
	k.node, err = member.Start(k.config, state, authKey, func(devices ...string) {
		k.wake.Raise()
		k.changed(devices...)
	})
	return err
}

func (k *Keeper) close() error {
	node := k.node
	if k.node = nil; node == nil {
		return nil
	}
	return node.Close()
}
