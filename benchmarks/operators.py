"""Operators along a line. The last three were written after all tuning."""

import numpy as np

import cdeeponet as cd


def traffic(n, rng):
    """Steps to shocks and fans: ρ_t + (ρ(1 - ρ))_x = 0 on a ring, by Godunov's scheme."""
    x = np.arange(128) / 128
    pieces = (x[:, None] > rng.random((n, 1, 5))).sum(axis=2) % 5
    start = density = np.take_along_axis(rng.random((n, 5)), pieces, axis=1)
    for _ in range(48):
        demand, supply = np.minimum(density, 0.5), np.maximum(np.roll(density, -1, 1), 0.5)
        flux = np.minimum(demand * (1 - demand), supply * (1 - supply))
        density = density - 0.8 * (flux - np.roll(flux, 1, 1))
    return cd.OperatorData(start, x, density)


def kuramoto_sivashinsky(n, rng):
    """A state on the attractor of u_t = -u u_x - u_xx - u_xxxx to the state 5 time units later."""
    k, step = 2 * np.pi * np.fft.rfftfreq(64, 36 / 64), 0.05
    decay = np.exp(step * (k**2 - k**4))

    def drive(spectrum):
        return -0.5j * k * np.fft.rfft(np.fft.irfft(spectrum) ** 2)

    def advance(u, time):
        spectrum = np.fft.rfft(u - u.mean(axis=1, keepdims=True))
        for _ in range(round(time / step)):
            slope = drive(spectrum)
            guess = decay * (spectrum + step * slope)
            spectrum = decay * (spectrum + step / 2 * slope) + step / 2 * drive(guess)
        return np.fft.irfft(spectrum)

    start = advance(rng.normal(size=(n, 64)), 40)
    return cd.OperatorData(start, None, advance(start, 5))


def noisy_duffing(n, rng):
    """Forcing to x, for x'' + 0.4 x' + x + x³ = u, with skewed noise growing with speed."""
    t = np.linspace(0, 10, 100)
    waves = np.outer(np.linspace(0.2, 2.5, 8), t)
    forcing = 0.3 * rng.normal(size=(n, 16)) @ np.vstack([np.sin(waves), np.cos(waves)])
    x, speed, motion = np.zeros(n), np.zeros(n), []
    for u in forcing.T:
        for _ in range(10):
            speed = speed + 0.01 * (u - 0.4 * speed - x - x**3)
            x = x + 0.01 * speed
        motion.append(x + (0.01 + 0.05 * np.abs(speed)) * (rng.exponential(size=n) - 1))
    return cd.OperatorData(forcing, t, np.transpose(motion))


def kinks(n, rng):
    """A start at rest to the state at t = 4, for u_tt = u_xx - sin u on a ring of length 30."""
    k = 2 * np.pi * np.fft.rfftfreq(128, 30 / 128)
    start = np.fft.irfft(np.fft.rfft(rng.normal(size=(n, 128))) * np.exp(-(k**2))) * 8
    u, speed = start.copy(), np.zeros_like(start)
    for _ in range(200):
        speed += 0.02 * (np.fft.irfft(-(k**2) * np.fft.rfft(u)) - np.sin(u))
        u += 0.02 * speed
    return cd.OperatorData(start, None, u)


def hysteresis(n, rng):
    """A history of displacement to the force of a Bouc-Wen damper."""
    t = np.linspace(0, 1, 1201)
    waves = np.pi * np.outer(np.arange(1, 13), t)
    motion = rng.normal(size=(n, 12)) / np.arange(1, 13) ** 0.5 @ np.sin(waves)
    z, forces = np.zeros(n), [np.zeros(n)]
    for change in np.diff(motion).T:
        z = z + 2 * (change - 0.5 * np.abs(change) * z - 0.5 * change * np.abs(z))
        forces.append(z)
    return cd.OperatorData(motion[:, ::10], t[::10], (0.1 * motion + np.transpose(forces))[:, ::10])


def ground_state(n, rng):
    """A potential in a box to the density of a particle's lowest state in it."""
    x = np.arange(1, 97) / 97
    waves = np.pi * np.outer(np.arange(1, 21), x)
    potentials = 60 * rng.normal(size=(n, 20)) / np.arange(1, 21) ** 0.5 @ np.cos(waves)
    kinetic = 97**2 * (2 * np.eye(96) - np.eye(96, k=1) - np.eye(96, k=-1))
    states = np.array([np.linalg.eigh(kinetic + np.diag(own))[1][:, 0] for own in potentials])
    return cd.OperatorData(potentials, x, 97 * states**2)


def _smooth(n, points, length, rng):
    """Periodic random functions of unit variance, with this length in shares of the ring."""
    k = 2 * np.pi * np.fft.rfftfreq(points, 1 / points)
    found = np.fft.irfft(np.fft.rfft(rng.normal(size=(n, points))) * np.exp(-((length * k) ** 2)))
    return found / found.std()


def seepage(n, rng):
    """Mounds of water to their later spread, for h_t = (h²)_xx on a ring. The rest is dry."""
    start = height = np.maximum(_smooth(n, 96, 0.03, rng) - 0.2, 0)
    for _ in range(500):
        squares = height**2
        height = height + 0.04 * (np.roll(squares, 1, 1) - 2 * squares + np.roll(squares, -1, 1))
    return cd.OperatorData(start, None, height)


def fibre_pulse(n, rng):
    """The amplitude of light to its power after a fibre: i ψ_z + ψ_tt / 2 + |ψ|² ψ = 0."""
    start = 0.8 + 0.3 * _smooth(n, 128, 0.02, rng)
    wave, k = start.astype(complex), 2 * np.pi * np.fft.fftfreq(128, 30 / 128)
    for _ in range(150):
        wave = np.fft.ifft(
            np.fft.fft(wave * np.exp(0.01j * abs(wave) ** 2)) * np.exp(-0.005j * k**2)
        )
    return cd.OperatorData(start, None, abs(wave) ** 2)


def neural_field(n, rng):
    """A stimulus to the activity that it leaves on a line of neurons, by Amari's equation."""
    x = np.linspace(0, 1, 100)
    stimulus, gaps = _smooth(n, 200, 0.012, rng)[:, :100], (x[:, None] - x) / 0.04
    coupling, activity = 0.5 * (1 - gaps**2) * np.exp(-(gaps**2) / 2), np.zeros((n, 100))
    for _ in range(60):
        firing = 1 / (1 + np.exp(-4 * (activity - 0.3)))
        activity = activity + 0.05 * (firing @ coupling - activity + 0.5 * stimulus)
    return cd.OperatorData(stimulus, x, activity)


def flame(n, rng):
    """Hot spots to the later temperature, for u_t = u_xx + u (1 - u)(u - 0.3) on a ring."""
    start = u = 1 / (1 + np.exp(1 - 2 * _smooth(n, 128, 0.012, rng)))
    for _ in range(200):
        u = u + 0.1 * (np.roll(u, 1, 1) - 2 * u + np.roll(u, -1, 1) + u * (1 - u) * (u - 0.3))
    return cd.OperatorData(start, None, u)


def mixer(n, rng):
    """The flow into a stirred tank to its outlet concentration, with a second-order reaction."""
    flow, level, found = np.exp(0.6 * _smooth(n, 200, 0.01, rng)[:, :100]), np.zeros(n), []
    for rate in flow.T:
        for _ in range(5):
            level = level + 0.02 * (rate * (1 - level) - 2 * level**2)
        found.append(level)
    return cd.OperatorData(flow, np.linspace(0, 10, 100), np.transpose(found))


def foundation(n, rng):
    """The stiffness of the ground to the deflection of a loaded beam on it: w_xxxx + k w = 1."""
    stiffness = np.exp(_smooth(n, 160, 0.015, rng)[:, :80])
    second = 9 * (np.eye(80, k=1) - 2 * np.eye(80) + np.eye(80, k=-1))
    found = [np.linalg.solve(second @ second + np.diag(own), np.ones(80)) for own in stiffness]
    return cd.OperatorData(stiffness, None, np.array(found))


def dunes(n, rng):
    """A rough surface to its later shape, for h_t = h_xx + h_x² / 2 on a ring."""
    start = height = 3 * _smooth(n, 128, 0.012, rng)
    for _ in range(150):
        ahead, behind = np.roll(height, -1, 1), np.roll(height, 1, 1)
        height = height + 0.1 * (ahead - 2 * height + behind + (ahead - behind) ** 2 / 8)
    return cd.OperatorData(start, None, height)


def battery(n, rng):
    """A current to the voltage of a cell with a curved rest potential and a slow relaxation."""
    current = _smooth(n, 200, 0.006, rng)[:, :100]
    charge, slow, found = np.full(n, 0.5), np.zeros(n), []
    for amps in current.T:
        charge, slow = np.clip(charge - 0.012 * amps, 0.02, 0.98), slow + 0.1 * (0.08 * amps - slow)
        found.append(3.6 + 0.1 * np.log(charge / (1 - charge)) - 0.06 * np.arcsinh(2 * amps) - slow)
    return cd.OperatorData(current, np.linspace(0, 1, 100), np.transpose(found))


def lens(n, rng):
    """The phase that a rough plate gives to light, to the intensity some way behind it."""
    phase, k = _smooth(n, 128, 0.015, rng), 2 * np.pi * np.fft.fftfreq(128)
    wave = np.fft.ifft(np.fft.fft(np.exp(1j * phase)) * np.exp(-6j * k**2))
    return cd.OperatorData(phase, None, abs(wave) ** 2)
