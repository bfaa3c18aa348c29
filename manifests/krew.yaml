# The release workflow fills in the variables, and attaches the result as zonewise.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: zonewise
spec:
  version: ${GITHUB_REF_NAME}
  homepage: ${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}
  shortDescription: Explain stuck pods and zone failures
  description: |
    Says why a pod is stuck and what would help, what comes back when a zone
    fails or a node drains, and whether nodes have the right AWS zone names
    and IDs. It only reads the cluster.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: ${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/releases/download/${GITHUB_REF_NAME}/zonewise-reports-${GITHUB_REF_NAME}-linux-amd64.tar.gz
      sha256: ${SHA256_linux_amd64}
      bin: zonewise
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: ${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/releases/download/${GITHUB_REF_NAME}/zonewise-reports-${GITHUB_REF_NAME}-linux-arm64.tar.gz
      sha256: ${SHA256_linux_arm64}
      bin: zonewise
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: ${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/releases/download/${GITHUB_REF_NAME}/zonewise-reports-${GITHUB_REF_NAME}-darwin-amd64.tar.gz
      sha256: ${SHA256_darwin_amd64}
      bin: zonewise
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: ${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/releases/download/${GITHUB_REF_NAME}/zonewise-reports-${GITHUB_REF_NAME}-darwin-arm64.tar.gz
      sha256: ${SHA256_darwin_arm64}
      bin: zonewise
    - selector:
        matchLabels: {os: windows, arch: amd64}
      uri: ${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/releases/download/${GITHUB_REF_NAME}/zonewise-reports-${GITHUB_REF_NAME}-windows-amd64.tar.gz
      sha256: ${SHA256_windows_amd64}
      bin: zonewise.exe
