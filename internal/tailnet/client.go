// Package tailnet gets auth keys and removes devices, with whichever credentials
// the operator has at the moment. The operator itself never joins the tailnet.
package tailnet

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"tailscale.com/client/tailscale/v2"

	"github.com/coredns-ts/coredns-ts/internal/config"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/tailnet/registration"
)

// KeyLifetime bounds the harm of a key that is never used. A proxy that starts
// later than this asks for a new one.
const KeyLifetime = 24 * time.Hour

// Client is safe for concurrent use. After a failure it holds calls back and
// repeats the error, so callers may ask as often as they like.
type Client struct {
	secrets client.Reader
	cfg     config.Operator
	clock   clock.Clock
	session session

	transport http.RoundTripper
}

// New returns a Client that finds its credentials through secrets.
func New(secrets client.Reader, cfg config.Operator) *Client {
	return &Client{secrets: secrets, cfg: cfg, clock: clock.RealClock{}, transport: newTransport(cfg.LoginServerCA)}
}

// StaticKey returns the user's own auth key, or "" if keys come from the API.
func (c *Client) StaticKey(ctx context.Context) (string, error) {
	creds, err := readCredentials(ctx, c.secrets, c.cfg.Namespace)
	return creds.authKey, err
}

// CreateKey returns a new auth key, good for one device with the given tags. RevokeKeys finds it by its holder.
func (c *Client) CreateKey(ctx context.Context, holder types.UID, tags []string) (string, error) {
	request := tailscale.CreateKeyRequest{ExpirySeconds: int64(KeyLifetime.Seconds()), Description: keyDescription(holder)}
	request.Capabilities.Devices.Create.Tags = tags
	request.Capabilities.Devices.Create.Preauthorized = true

	var key string
	op := operation{
		action: "create a key for " + strings.Join(tags, ", "),
		needs:  "the client needs the scope auth_keys, and a tag that owns these under tagOwners in the tailnet policy",
	}
	err := c.call(ctx, op, func(api *tailscale.Client) error {
		created, err := api.Keys().CreateAuthKey(ctx, request)
		if err != nil {
			return err
		}
		if key = created.Key; key == "" {
			return errors.New("the reply holds no key")
		}
		return nil
	})
	return key, err
}

// DeleteDevice removes a device from the tailnet. One that is gone already is no error.
func (c *Client) DeleteDevice(ctx context.Context, id string) error {
	op := operation{action: "delete device " + id, needs: "the client needs the scope devices:core"}
	return c.call(ctx, op, func(api *tailscale.Client) error {
		if err := api.Devices().Delete(ctx, id); !isGone(err) {
			return err
		}
		return nil
	})
}

// DeviceIsValid reports whether a device is on the tailnet, with a key that has not expired.
func (c *Client) DeviceIsValid(ctx context.Context, id string) (bool, error) {
	device, err := c.device(ctx, id)
	return device != nil && (device.KeyExpiryDisabled || device.Expires.IsZero() || device.Expires.After(time.Now())), err
}

// device returns nil for one that is gone, and with any error.
func (c *Client) device(ctx context.Context, id string) (device *tailscale.Device, err error) {
	op := operation{action: "show device " + id, needs: "the client needs the scope devices:core"}
	err = c.call(ctx, op, func(api *tailscale.Client) (err error) {
		if device, err = api.Devices().Get(ctx, id); isGone(err) {
			return nil
		}
		return err
	})
	return device, err
}

func isGone(err error) bool {
	refusal, ok := errors.AsType[*statusError](err)
	return ok && refusal.status == http.StatusNotFound && !refusal.duringLogin
}

// SplitDNS returns the nameservers that the tailnet asks for a domain.
func (c *Client) SplitDNS(ctx context.Context, domain string) ([]string, error) {
	var nameservers []string
	op := operation{action: "show its split DNS", needs: "the client needs the scope dns"}
	err := c.call(ctx, op, func(api *tailscale.Client) error {
		all, err := api.DNS().SplitDNS(ctx)
		for name, servers := range all {
			if contract.CanonicalName(name) == contract.CanonicalName(domain) {
				nameservers = servers
			}
		}
		return err
	})
	return nameservers, err
}

// SetSplitDNS sets the nameservers of one domain, or with none removes its entry.
func (c *Client) SetSplitDNS(ctx context.Context, domain string, nameservers []string) error {
	if len(nameservers) == 0 {
		nameservers = nil // Only null removes the entry.
	}
	op := operation{action: "set split DNS for " + domain, needs: "the client needs the scope dns"}
	return c.call(ctx, op, func(api *tailscale.Client) error {
		_, err := api.DNS().UpdateSplitDNS(ctx, tailscale.SplitDNSRequest{contract.CanonicalName(domain): nameservers})
		return err
	})
}

// operation describes a call for error messages. Calls with one action share a backoff.
type operation struct{ action, needs string }

func (c *Client) call(ctx context.Context, op operation, do func(*tailscale.Client) error) error {
	creds, err := readCredentials(ctx, c.secrets, c.cfg.Namespace)
	if err != nil {
		return err
	}
	if creds.authKey != "" {
		return &Error{Reason: ReasonNoAPI, Message: "cannot " + op.action + ": an auth key gives no access to the API"}
	}
	api, err := c.begin(creds, op.action)
	if err != nil {
		return err
	}
	if err = do(api); err == nil {
		c.end(creds, op.action, nil)
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failure := explain(err, op, creds, registration.CanAsk(c.cfg.LoginServer))
	c.end(creds, op.action, failure)
	return failure
}
