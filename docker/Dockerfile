# Aloft's image. The context is a folder of Linux binaries: bin/ after `make agents`, or an unpacked archive.
#
#   docker build -f docker/Dockerfile -t localhost/aloft bin

# Debian, or another base with apt.
ARG BASE_IMAGE=debian:12-slim
# Any image that has /bin/kubectl.
ARG KUBECTL_IMAGE=rancher/kubectl:v1.34.3

FROM ${KUBECTL_IMAGE} AS kubectl

FROM ${BASE_IMAGE}
# curl is for health checks, and tini reaps the agents of `local`. A new volume takes the owner of the folder that it covers.
RUN apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends ca-certificates curl git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin \
    && groupadd --gid 10001 aloft \
    && useradd --uid 10001 --gid aloft --create-home --shell /bin/bash aloft \
    && install -d -o aloft -g aloft -m 700 /var/lib/aloft /srv/aloft/key /srv/aloft/blobs
COPY --from=kubectl /bin/kubectl /usr/local/bin/kubectl
COPY aloft aloftd aloft-agent* /usr/local/bin/

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV HOME=/home/aloft ALOFT_HOME=/var/lib/aloft PATH=/usr/local/bin:/usr/bin:/bin
WORKDIR /home/aloft
# Fails on binaries for another system.
RUN ["aloftd", "--version"]
EXPOSE 46600
ENTRYPOINT ["tini", "--", "aloftd"]
CMD ["--host", "0.0.0.0"]
