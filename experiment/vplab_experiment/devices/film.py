"""A picture on the graphics card."""

from typing import Any

from vplab_experiment.screen.pictures import Picture


class Film:
    """A picture's frames on the graphics card, drawn pixel for pixel. PsychoPy's ImageStim uploads too slowly."""

    def __init__(self, window: Any, picture: Picture) -> None:
        from pyglet import gl

        self._gl = gl
        self._window = window
        self.count = len(picture.frames)
        self.frame = 0
        rows, columns = picture.frames[0].shape
        x, y = picture.centre_px
        self._corners = [
            ((right, down), (x + (right - 0.5) * columns, y + (0.5 - down) * rows))
            for right, down in ((0, 0), (1, 0), (1, 1), (0, 1))
        ]
        self._textures = (gl.GLuint * self.count)()
        gl.glGenTextures(self.count, self._textures)
        gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)
        for texture, pixels in zip(self._textures, picture.frames, strict=True):
            gl.glBindTexture(gl.GL_TEXTURE_2D, texture)
            for resizing in (gl.GL_TEXTURE_MIN_FILTER, gl.GL_TEXTURE_MAG_FILTER):
                gl.glTexParameteri(gl.GL_TEXTURE_2D, resizing, gl.GL_NEAREST)
            layout = gl.GL_LUMINANCE8, columns, rows, 0, gl.GL_LUMINANCE, gl.GL_UNSIGNED_BYTE
            gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, *layout, pixels.ctypes.data)
        gl.glBindTexture(gl.GL_TEXTURE_2D, 0)

    def draw(self) -> None:
        """Draw the current frame. After the last one, the frames repeat."""
        gl = self._gl
        gl.glPushMatrix()
        gl.glPushAttrib(gl.GL_ENABLE_BIT | gl.GL_TEXTURE_BIT)
        self._window.setScale("pix")
        gl.glUseProgram(0)
        gl.glActiveTexture(gl.GL_TEXTURE0)
        gl.glEnable(gl.GL_TEXTURE_2D)
        gl.glDisable(gl.GL_BLEND)
        gl.glBindTexture(gl.GL_TEXTURE_2D, self._textures[self.frame % self.count])
        gl.glTexEnvi(gl.GL_TEXTURE_ENV, gl.GL_TEXTURE_ENV_MODE, gl.GL_REPLACE)
        gl.glBegin(gl.GL_QUADS)
        for in_texture, on_screen in self._corners:
            gl.glTexCoord2f(*in_texture)
            gl.glVertex2f(*on_screen)
        gl.glEnd()
        gl.glPopAttrib()
        gl.glPopMatrix()

    def warm_up(self) -> None:
        """Draw each frame once. The driver finishes an upload only at the first draw, which would make a frame late."""
        for frame in reversed(range(self.count)):
            self.frame = frame
            self.draw()

    def delete(self) -> None:
        """Free the card's memory."""
        self._gl.glDeleteTextures(self.count, self._textures)
