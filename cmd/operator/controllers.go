package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	gatewayv1alpha1 "github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/config"
	"github.com/coredns-ts/coredns-ts/internal/controller/connector"
	"github.com/coredns-ts/coredns-ts/internal/controller/dnsconfig"
	"github.com/coredns-ts/coredns-ts/internal/controller/egress"
	"github.com/coredns-ts/coredns-ts/internal/controller/expose"
	"github.com/coredns-ts/coredns-ts/internal/controller/ineffective"
	"github.com/coredns-ts/coredns-ts/internal/controller/proxyclass"
	"github.com/coredns-ts/coredns-ts/internal/controller/proxygroup"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/stock"
)

// controllers runs all reconcilers in one manager, so that they share a cache.
// To start or stop some of them, it replaces that manager.
type controllers struct {
	parent ctrl.Manager
	cfg    config.Operator
	// advice says once what keeps the gateways from running.
	advice sync.Once
}

// run runs the gateways' controllers as soon as they can run, and the stock proxies' if asked, until ctx ends.
func (c *controllers) run(ctx context.Context, withStock bool) error {
	if c.gatewaysInstalled(ctx) {
		return c.runManager(ctx, withStock, true)
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		_ = wait.PollUntilContextCancel(waiting, installPoll, false, func(ctx context.Context) (bool, error) { return c.gatewaysInstalled(ctx), nil })
	}()
	if err := c.runManager(waiting, withStock, false); waiting.Err() == nil || ctx.Err() != nil {
		return err
	}
	ctrl.Log.Info("The gateways' CRDs and rights have arrived; starting their controllers")
	return c.runManager(ctx, withStock, true)
}

func (c *controllers) runManager(ctx context.Context, withStock, withGateways bool) error {
	parent, cfg := c.parent, c.cfg
	if withStock {
		if err := checkCRDs(parent); err != nil {
			return err
		}
	}
	mgr, err := ctrl.NewManager(parent.GetConfig(), ctrl.Options{
		Scheme:    parent.GetScheme(),
		Cache:     cacheOptions(cfg.Namespace, withStock, withGateways),
		Client:    client.Options{FieldOwner: programName},
		NewClient: kube.NewClient,
		Metrics:   metricsserver.Options{BindAddress: "0"},
		// A second mapper would hold the cluster's whole discovery data again.
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return parent.GetRESTMapper(), nil },
		// The names come back after each pause.
		Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	kube.ResetQueueDepths()
	kube.AnnounceStatusFailures(mgr.GetClient(), mgr.GetEventRecorder(programName))
	if withStock {
		err = setupStock(mgr, cfg)
	}
	if err == nil && withGateways {
		err = setupGateways(mgr, cfg)
	}
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// cacheOptions looks outside the operator's namespace only for what the running controllers need.
func cacheOptions(namespace string, withStock, withGateways bool) cache.Options {
	options := kube.CacheOptions(namespace)
	if !withStock {
		maps.DeleteFunc(options.ByObject, func(_ client.Object, by cache.ByObject) bool { return by.Namespaces != nil })
	}
	if withGateways {
		options.ByObject[&gatewayv1alpha1.TailnetAccess{}] = cache.ByObject{Namespaces: map[string]cache.Config{cache.AllNamespaces: {}}}
	}
	return options
}

func setupStock(mgr ctrl.Manager, cfg config.Operator) error {
	proxies := stock.NewManager(mgr, cfg)
	return errors.Join(
		mgr.Add(manager.RunnableFunc(proxies.WatchDevices)),
		proxyclass.Setup(mgr),
		proxygroup.Setup(mgr, proxies),
		egress.Setup(mgr, cfg),
		dnsconfig.Setup(mgr, cfg),
		connector.Setup(mgr, proxies),
		expose.Setup(mgr, proxies),
		ineffective.Setup(mgr),
	)
}

// checkCRDs fails at once for a missing CRD, where a controller would wait for minutes.
func checkCRDs(mgr ctrl.Manager) error {
	for kind := range mgr.GetScheme().KnownTypes(v1alpha1.GroupVersion) {
		if !mgr.GetScheme().Recognizes(v1alpha1.GroupVersion.WithKind(kind + "List")) {
			continue
		}
		_, err := mgr.GetRESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(kind).GroupKind(), v1alpha1.GroupVersion.Version)
		if meta.IsNoMatchError(err) {
			return fmt.Errorf("the cluster has no CRD for %s: run \"kubectl apply -f crds/\", or pass --stock-proxies=false", kind)
		}
		if err != nil {
			return fmt.Errorf("looking for the CRD of %s: %w", kind, err)
		}
	}
	return nil
}

func cacheSynced(mgr ctrl.Manager) healthz.Checker {
	return func(req *http.Request) error {
		ctx, cancel := context.WithTimeout(req.Context(), 500*time.Millisecond)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("waiting for the API server")
		}
		return nil
	}
}
