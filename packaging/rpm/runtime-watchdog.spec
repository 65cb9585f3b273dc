# ./dev package builds this in place on Debian 12, whose static gRPC and protobuf make one program
# serve every distribution. Debian's rpm has neither systemd's macros nor automatic debug packages.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w2.xzdio
# Only the example commands for alerts need an interpreter, so the package does not.
%global __requires_exclude_from ^%{_datadir}/%{name}/alerts/
%global unit %{name}.service

Name:           runtime-watchdog
Version:        %{package_version}
Release:        %{?package_release}%{!?package_release:1}
Summary:        Finds and repairs what is wedged in a container runtime
License:        Apache-2.0
Group:          System/Monitoring
Packager:       runtime-watchdog maintainers <maintainers@runtime-watchdog.example>
Suggests:       curl python3

%description
A small service for nodes that run Docker or containerd, with or without
Kubernetes. It names the daemon, shim, process or mount that is stuck,
applies the narrowest repair, proves that it worked, and escalates when it
did not.

%package debuginfo
Summary:        Debug symbols for %{name}
Group:          Development/Debug
AutoReqProv:    no
Requires:       %{name} = %{version}-%{release}

%description debuginfo
The symbols that a debugger needs for a core dump of %{name}.

%build
[ -n "$BUILD_DIR" ] || packaging/build-release

%install
packaging/stage %{buildroot}
gzip -9n %{buildroot}%{_mandir}/man?/*
program=%{buildroot}%{_bindir}/%{name}
symbols=%{buildroot}/usr/lib/debug%{_bindir}/%{name}.debug
mkdir -p "$(dirname "$symbols")"
objcopy --only-keep-debug --compress-debug-sections "$program" "$symbols"
chmod 644 "$symbols"
objcopy --strip-all --add-gnu-debuglink="$symbols" "$program"

%post
if [ -d /run/systemd/system ]; then
    journalctl --update-catalog || :
fi
if [ "$1" -eq 1 ]; then
    systemctl --quiet --no-reload enable %{unit} || :
    if [ -d /run/systemd/system ]; then
        systemctl daemon-reload || :
        systemctl start %{unit} || :
    fi
fi

%preun
if [ "$1" -eq 0 ]; then
    systemctl --quiet --no-reload disable %{unit} || :
    if [ -d /run/systemd/system ]; then
        systemctl stop %{unit} || :
        timeout 60 %{name} clear-conditions || :
    fi
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -ge 1 ]; then
        systemctl try-restart %{unit} || :
    fi
fi

%files
%license LICENSE
%{_bindir}/%{name}
/usr/lib/systemd/system/%{unit}
/usr/lib/systemd/catalog/%{name}.catalog
%dir /etc/%{name}
%dir /etc/%{name}/policy.conf.d
%config(noreplace) /etc/%{name}/policy.conf
%{_datadir}/%{name}/
%{_datadir}/bash-completion/completions/%{name}
%doc %{_datadir}/doc/%{name}/
%{_mandir}/man[58]/%{name}.*

%files debuginfo
/usr/lib/debug%{_bindir}/%{name}.debug

%changelog
* %{package_date} runtime-watchdog maintainers <maintainers@runtime-watchdog.example> - %{version}-%{release}
- See CHANGELOG.md in the source.
