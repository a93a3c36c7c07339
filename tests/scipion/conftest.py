"""These tests need Scipion, which has an environment of its own. scripts/test-scipion makes it and runs them."""

import os

import pytest

HOSTS = """[localhost]
PARALLEL_COMMAND = mpirun --oversubscribe --bind-to none -np %_(JOB_NODES)d %_(COMMAND)s
"""


@pytest.fixture(scope="session")
def project(program):
    from pyworkflow import Config
    from pyworkflow.project import Manager

    with open(Config.SCIPION_HOSTS, "w") as hosts:
        hosts.write(HOSTS)
    Config.setDomain("pwem")
    before = os.getcwd()
    created = Manager().createProject("tests")
    os.chdir(created.path)  # Scipion's paths are relative to the project.
    yield created
    os.chdir(before)


@pytest.fixture(scope="session")
def launch(project):
    """launch(ProtocolClass, **parameters) runs a protocol in a process of its own, as Scipion's window does."""

    def launch_protocol(protocol_class, *, must_finish=True, **parameters):
        protocol = project.newProtocol(protocol_class, **parameters)
        assert protocol.validate() == []
        project.launchProtocol(protocol, wait=True)
        assert protocol.isFinished() or not must_finish, "\n".join(
            [str(protocol.getErrorMessage()), *protocol.getLogsLastLines(30), *protocol.getLogsLastLines(30, 1)]
        )
        return protocol

    return launch_protocol


@pytest.fixture(scope="session")
def import_particles(launch):
    """Imports a phantom.DataSet through Xmipp's own plugin, so that Scipion's conventions are not ours to get wrong."""
    from pwem.protocols import ProtImportParticles

    import phantom

    def import_set(data, **parameters):
        return launch(
            ProtImportParticles,
            importFrom=ProtImportParticles.IMPORT_FROM_XMIPP3,
            mdFile=str(data.xmd),
            samplingRate=data.pixel,
            voltage=phantom.VOLTAGE_KV,
            sphericalAberration=phantom.CS_MM,
            amplitudeContrast=phantom.AMPLITUDE_CONTRAST,
            **parameters,
        ).outputParticles

    return import_set


@pytest.fixture(scope="session")
def ctf_particles(import_particles, small_ctf_set):
    return import_particles(small_ctf_set)


@pytest.fixture(scope="session")
def plain_particles(import_particles, small_set):
    return import_particles(small_set)
