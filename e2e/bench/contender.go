package main

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"github.com/coredns-ts/coredns-ts/e2e/harness/apiserver"
	"github.com/coredns-ts/coredns-ts/e2e/harness/fakeapi"
	"github.com/coredns-ts/coredns-ts/e2e/harness/netns"
	"github.com/coredns-ts/coredns-ts/e2e/harness/pki"
	"github.com/coredns-ts/coredns-ts/e2e/harness/process"
	"github.com/coredns-ts/coredns-ts/e2e/harness/programs"
	"github.com/coredns-ts/coredns-ts/e2e/harness/tailnet"
)

// A contender is an operator that can run beside a bare API server.
type contender struct {
	program programs.Program
	account apiserver.Account
	// start installs it and starts it with its chart's settings.
	start func(server *apiserver.Server, loginServer string, profile bool) (*process.Process, error)
}

const pprofAddress = "127.0.0.1:6060"

var (
	ours = contender{
		programs.Operator, apiserver.Account{Namespace: apiserver.Namespace, Name: apiserver.OperatorAccount}, startOurs,
	}
	incumbent = contender{programs.IncumbentOperator, incumbentAccount, startIncumbent}
	empty     = contender{emptyOperator, ours.account, startEmpty}

	emptyOperator    = programs.Program{Name: "emptyoperator", Module: "e2e", Package: "./bench/emptyoperator"}
	incumbentAccount = apiserver.Account{Namespace: apiserver.Namespace, Name: "operator"}
)

func (c contender) isOurs() bool { return c.program == programs.Operator }

func startOurs(server *apiserver.Server, loginServer string, profile bool) (*process.Process, error) {
	if err := server.InstallCRDs(programs.Path("crds")); err != nil {
		return nil, err
	}
	opts := apiserver.OperatorOptions{LoginServer: loginServer, Flags: []string{"--leader-elect"}}
	if profile {
		opts.Flags = append(opts.Flags, "--pprof-bind-address="+pprofAddress)
	}
	operator, err := server.RunOperator(opts)
	if err != nil {
		return nil, err
	}
	return operator.Process, nil
}

func startEmpty(server *apiserver.Server, _ string, _ bool) (*process.Process, error) {
	binary, err := emptyOperator.Build()
	if err := errors.Join(err, server.Install(apiserver.Namespace)); err != nil {
		return nil, err
	}
	kubeconfig, kubeconfigErr := server.KubeconfigFor(ours.account, nil)
	p, processErr := server.NewProcess(binary)
	if err := errors.Join(kubeconfigErr, processErr); err != nil {
		return nil, err
	}
	p.Args = []string{"--kubeconfig=" + kubeconfig}
	return p, p.Start()
}

func startIncumbent(server *apiserver.Server, loginServer string, _ bool) (*process.Process, error) {
	binary, binaryErr := programs.IncumbentOperator.Build()
	source, sourceErr := programs.TailscaleSource()
	if err := errors.Join(binaryErr, sourceErr); err != nil {
		return nil, err
	}
	deploy := filepath.Join(source, "cmd", "k8s-operator", "deploy")
	if err := server.InstallCRDs(filepath.Join(deploy, "crds")); err != nil {
		return nil, err
	}
	if _, err := server.Helm("install", "tailscale-operator", filepath.Join(deploy, "chart"), "--namespace", apiserver.Namespace, "--create-namespace"); err != nil {
		return nil, err
	}
	kubeconfig, kubeconfigErr := server.KubeconfigFor(incumbentAccount, nil)
	p, processErr := server.NewProcess(binary)
	if err := errors.Join(kubeconfigErr, processErr); err != nil {
		return nil, err
	}
	for name, content := range map[string]string{"client_id": fakeapi.ClientID, "client_secret": fakeapi.ClientSecret} {
		if err := os.WriteFile(filepath.Join(p.Dir, name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	p.Env = append(tailnet.QuietEnv(),
		"KUBECONFIG="+kubeconfig,
		"XDG_CONFIG_HOME="+p.Dir, // Outside a Pod, its tailnet identity is a file.
		"CLIENT_ID_FILE=client_id",
		"CLIENT_SECRET_FILE=client_secret",
		"OPERATOR_NAMESPACE="+apiserver.Namespace,
		"OPERATOR_LOGIN_SERVER="+loginServer,
		"PROXY_FIREWALL_MODE=auto",
	)
	return p, p.Start()
}

// The one link of a simulated trial's network. It leads nowhere, but a Tailscale
// node does not log in without one.
var (
	link     = "bench0"
	linkIPv4 = netip.MustParsePrefix("192.168.77.1/24")
	linkIPv6 = netip.MustParsePrefix("fd00:77::1/64")
)

func bringNetworkUp() error {
	return netns.IP("", "link set lo up",
		"link add "+link+" type bridge",
		"address add "+linkIPv4.String()+" dev "+link,
		"address add "+linkIPv6.String()+" dev "+link+" nodad",
		"link set "+link+" up")
}

// startControl serves the Tailscale API, and the control server that the
// incumbent joins, until the process ends.
var startControl = sync.OnceValues(func() (*tailnet.Tailnet, error) {
	ca, err := pki.NewCA()
	if err != nil {
		return nil, err
	}
	return tailnet.Start(tailnet.Config{Bridge: link, IPv4: linkIPv4, IPv6: linkIPv6, Host: linkIPv4.Addr(), CA: ca})
})
