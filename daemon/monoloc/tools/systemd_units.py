"""The systemd units. `monoloc unit` prints them, and systemd/ holds them for /opt/monoloc."""

from typing import Literal

UnitKind = Literal["system", "user", "subscriber"]

_RESTART_OPTIONS = """\
SyslogIdentifier=monoloc
Restart=always
RestartSec=2
TimeoutStopSec=5
"""

_DAEMON_OPTIONS = """\
Type=notify
ExecReload=/usr/bin/env monoloc config --quiet
ExecReload=/bin/kill -HUP $MAINPID
# The first start compiles, which takes minutes on a small board.
TimeoutStartSec=300
WatchdogSec=10
KillMode=mixed
# A core dump would hold recent audio and video.
LimitCORE=0
"""

# These need no privilege, so a user's service manager can apply them too.
_RESTRICTION_OPTIONS = """\
UMask=0007
NoNewPrivileges=yes
LockPersonality=yes
RestrictNamespaces=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallFilter=~@privileged
SystemCallErrorNumber=EPERM
# ZeroMQ lists the network interfaces over netlink. MemoryDenyWriteExecute would break numba.
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
"""

_SANDBOX_OPTIONS = """\
CapabilityBoundingSet=
PrivateTmp=yes
ProtectSystem=strict
ProtectHome=yes
ProtectProc=invisible
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
RemoveIPC=yes
RestrictRealtime=yes
"""

_SYSTEM_UNIT = """\
[Unit]
Description=monoloc: who is speaking, and where
# DeviceAllow knows only the drivers that are loaded when the unit starts.
Wants=modprobe@videodev.service modprobe@snd.service
After=modprobe@videodev.service modprobe@snd.service network.target
StartLimitIntervalSec=0

[Service]
{path}
ExecStart=/usr/bin/env monoloc run --wait-for-devices --room %S/monoloc/room
{daemon}{restart}
User=monoloc
Group=monoloc
SupplementaryGroups=audio video
DeviceAllow=char-alsa rw
DeviceAllow=char-video4linux rw
# For rpicam-vid, which reads a Raspberry Pi's ribbon camera.
DeviceAllow=char-media rw
DeviceAllow=char-dma_heap rw
StateDirectory=monoloc
StateDirectoryMode=0700
CacheDirectory=monoloc
RuntimeDirectory=monoloc
RuntimeDirectoryMode=0750
Environment=HOME=%S/monoloc NUMBA_CACHE_DIR=%C/monoloc MONOLOC_SOCKET_DIR=%t/monoloc

{restricted}{sandboxed}
[Install]
WantedBy=multi-user.target
"""

_USER_UNIT = """\
[Unit]
Description=monoloc: who is speaking, and where
After=pipewire-pulse.service pulseaudio.service
StartLimitIntervalSec=0

[Service]
{path}
ExecStart=/usr/bin/env monoloc run --wait-for-devices
{daemon}{restart}
{restricted}
[Install]
WantedBy=default.target
"""

_SUBSCRIBER_UNIT = """\
# monoloc-subscriber@NAME runs the command in /etc/monoloc/NAME.env, such as
#   COMMAND=steer visca+udp://192.168.1.50

[Unit]
Description=monoloc subscriber %i
Wants=modprobe@videodev.service network-online.target
After=modprobe@videodev.service monoloc.service network-online.target
StartLimitIntervalSec=0

[Service]
{path}
EnvironmentFile=/etc/monoloc/%i.env
ExecStart=/usr/bin/env monoloc $COMMAND
{restart}# Retrying a rejected password would lock the camera's account.
RestartPreventExitStatus=2

DynamicUser=yes
Group=monoloc
# For autoframe's v4l2loopback device.
SupplementaryGroups=video
DeviceAllow=char-video4linux rw
# For `monoloc direct`, which reaches steer and autoframe through a socket here.
RuntimeDirectory=monoloc-subscriber-%i
RuntimeDirectoryMode=0750
Environment=MONOLOC_SOCKET_DIR=%t/monoloc-subscriber-%i

{restricted}{sandboxed}
[Install]
WantedBy=multi-user.target
"""


def render_unit(kind: UnitKind, scripts_directory: str = "/opt/monoloc/bin") -> str:
    """Return a unit file that runs the `monoloc` in `scripts_directory`."""
    directory = scripts_directory.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    templates = {"system": _SYSTEM_UNIT, "user": _USER_UNIT, "subscriber": _SUBSCRIBER_UNIT}
    return templates[kind].format(
        path=f'Environment="PATH={directory}:/usr/local/bin:/usr/bin:/bin"',
        daemon=_DAEMON_OPTIONS,
        restart=_RESTART_OPTIONS,
        restricted=_RESTRICTION_OPTIONS,
        sandboxed=_SANDBOX_OPTIONS,
    )
